"""Debezium's PostgreSQL connector in a standalone Kafka Connect worker."""

from pathlib import Path

from lastword.local import LOOPBACK, LocalServer, free_port
from lastword.toolchain import classpath, java
from tests.faults import postgres

POMS = Path(__file__).parents[2] / "bench/poms/connect.xml", Path(__file__).parent / "poms/debezium-postgres.xml"
TOPIC_PREFIX = "shop"
#: A killed connector sends up to this much of the log again.
OFFSET_FLUSH_MS = 10_000
JVM_OPTIONS = ("-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


class LocalDebezium(LocalServer):
    name = "debezium"

    def __init__(self, source, kafka):
        self._source, self._kafka = source, kafka

    def prepare(self):
        worker = {
            "bootstrap.servers": self._kafka.bootstrap_servers,
            "listeners": f"http://{LOOPBACK}:{free_port()}",
            "plugin.discovery": "service_load",
            "offset.storage.file.filename": self.folder / "offsets",
            "offset.flush.interval.ms": OFFSET_FLUSH_MS,
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        }
        connector = {
            "name": "shop",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": LOOPBACK,
            "database.port": self._source.port,
            "database.user": postgres.USER,
            "database.dbname": postgres.DATABASE,
            "topic.prefix": TOPIC_PREFIX,
            "skipped.operations": "none",  # the default leaves out truncates
            "poll.interval.ms": 100,
            "slot.retry.delay.ms": 1000,
        }
        for name, properties in {"worker": worker, "connector": connector}.items():
            lines = (f"{key}={value}\n" for key, value in properties.items())
            (self.folder / f"{name}.properties").write_text("".join(lines))

    def spawn(self):
        options = [*JVM_OPTIONS, f"-Djava.io.tmpdir={self.folder}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        main = ["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties", "connector.properties"]
        return self.supervisor.spawn(self.name, [java(), *options, "-cp", classpath(*POMS), *main])

    def is_ready(self):
        """It is streaming, and so past its snapshot."""
        with self._source.connect() as connection:
            return connection.execute("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'").fetchone()
