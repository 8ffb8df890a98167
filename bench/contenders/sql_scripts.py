"""The copy and the aggregate of sql/, and the aggregate as stock Flink SQL gets it right."""

from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar

from bench.contenders.base import Contender, Job
from bench.contenders.flink_sql import FlinkSql
from bench.contenders.lastword_cli import LASTWORD, LastwordRun
from bench.data import orders
from bench.data.history import chunks
from lastword.local import SupervisedProcess, Supervisor

SCRIPTS = Path(__file__).parents[2] / "sql"


def _spawn_script(job: Job, supervisor: Supervisor, name: str, bounded: bool) -> SupervisedProcess:
    mysql = job.target.mysql
    values = {
        "KAFKA": job.bootstrap_servers + "', 'scan.bounded.mode' = 'latest-offset" * bounded,
        "TOPIC_PREFIX": job.target.dataset.topics[0].rpartition(".")[0],
        "MYSQL_HOST": mysql.host,
        "MYSQL_PORT": str(mysql.port),
        "MYSQL_USER": mysql.user,
        "MYSQL_PASSWORD": mysql.password,
        "MYSQL_DATABASE": job.target.database,
    }
    text = (SCRIPTS / name).read_text()
    for variable, value in values.items():
        text = text.replace(f"${{{variable}}}", value)
    # As the peer's sink, which need not show a running total either.
    text = text.replace("'connector' = 'jdbc',", "'connector' = 'jdbc', 'sink.buffer-flush.interval' = '60s',")
    (supervisor.folder / name).write_text(text)
    return supervisor.spawn("lastword", [LASTWORD, "sql", supervisor.folder / name])


class LastwordSqlCopy(LastwordRun):
    name = "lastword sql copy"

    def spawn(self, supervisor: Supervisor) -> SupervisedProcess:
        return _spawn_script(self.job, supervisor, "copy.sql", bounded=False)


class _Totals(Contender):
    """Writes `customer_totals` instead of the target's own table."""

    def _create_totals(self) -> None:
        columns = "customer_id INT PRIMARY KEY, orders BIGINT, total DECIMAL(20, 2)"
        self.job.target.query(f"CREATE TABLE {self.job.target.database}.customer_totals ({columns})")

    def count_wrong_rows(self) -> int:
        target = self.job.target
        wanted: defaultdict[int, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for events in chunks(target.history.survivors):
            for row in orders.as_text(target.history.key[events], events):
                _, customer, _, total, _ = row.split(b"|", 4)
                count, cents = wanted[int(customer)]
                wanted[int(customer)] = count + 1, cents + int(total.replace(b".", b""))
        rows = target.query(f"SELECT customer_id, orders, total * 100 FROM {target.database}.customer_totals")
        found = {customer: (count, cents) for customer, count, cents in rows}
        return sum(found.get(customer) != wanted.get(customer) for customer in found.keys() | wanted.keys())


class LastwordSqlAggregate(_Totals):
    name = "lastword sql aggregate"

    def spawn(self, supervisor: Supervisor) -> SupervisedProcess:
        self._create_totals()
        return _spawn_script(self.job, supervisor, "aggregate.sql", bounded=True)


class FlinkSqlAggregate(_Totals, FlinkSql):
    """Reads the envelopes as plain JSON, and keeps each key's highest LSN."""

    name = "flink-sql aggregate"
    choices: ClassVar[dict[str, list[Any]]] = {
        "mode": ["batch", "mini-batch", "streaming"],
        "parallelism": [2, 1],
        "jvm": ["-XX:+UseParallelGC -Xms3g", "as lastword"],
    }

    def spawn(self, supervisor: Supervisor) -> SupervisedProcess:
        self._create_totals()
        return super().spawn(supervisor)

    def _statements(self) -> list[str]:
        dataset = self.job.target.dataset
        envelope = "`before` ROW<id BIGINT>, `after` ROW<id BIGINT, customer_id INT, total DECIMAL(12, 2)>, op STRING"
        envelope += ", source ROW<lsn BIGINT>"
        columns, at = (f"payload ROW<{envelope}>", "payload.") if dataset.schemas else (envelope, "")
        return [
            f"""CREATE TABLE changes ({columns}) WITH ('connector' = 'kafka', 'topic' = '{dataset.topics[0]}',
                'properties.bootstrap.servers' = '{self.job.bootstrap_servers}', 'format' = 'json',
                'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset')""",
            f"""CREATE TABLE totals (
                customer_id INT, orders BIGINT, total DECIMAL(20, 2), PRIMARY KEY (customer_id) NOT ENFORCED
            ) WITH ('connector' = 'jdbc', 'url' = '{self.job.jdbc_url}&user={self.job.target.mysql.user}',
                'table-name' = 'customer_totals', 'sink.buffer-flush.max-rows' = '100000',
                'sink.buffer-flush.interval' = '60s')""",
            f"""INSERT INTO totals SELECT customer_id, COUNT(*), SUM(total) FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY lsn DESC) AS place FROM (
                    SELECT COALESCE({at}`after`.id, {at}`before`.id) AS id, {at}`after`.customer_id AS customer_id,
                        {at}`after`.total AS total, {at}op AS op, {at}source.lsn AS lsn FROM changes)
            ) WHERE place = 1 AND op <> 'd' GROUP BY customer_id""",
        ]

    def _configuration(self) -> dict[str, object]:
        self.settings = {"cdc-events-duplicate": False, **self.settings}
        mini_batch = {"enabled": True, "size": 100_000, "allow-latency": "5 s"}
        by_mode: dict[str, dict[str, object]] = {
            "batch": {"execution.runtime-mode": "batch", "taskmanager.memory.managed.size": "1 gb"},
            "mini-batch": {f"table.exec.mini-batch.{key}": value for key, value in mini_batch.items()},
        }
        return super()._configuration() | by_mode.get(self.settings["mode"], {})
