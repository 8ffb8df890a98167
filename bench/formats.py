"""python -m bench.formats: times `lastword replay` of the same history in each format, and for a wide table."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from msgspec.json import decode

from bench.command import ending_plainly
from bench.contenders.lastword_cli import LASTWORD, LastwordReplay, write_pipeline
from bench.data.dataset import Dataset
from bench.data.encodings import AVRO_SCHEMAS, ENCODINGS, Encoding
from bench.data.history import History, chunks
from bench.data.records import Record, Records
from bench.data.registry import Registry
from bench.data.topics import Topics, send
from bench.measure.backlog import measure_backlog
from bench.measure.figures import Figures, medians, rounded
from bench.servers import Servers, open_servers
from bench.trials import job_for
from lastword.local import SupervisedProcess, Supervisor


@dataclass(frozen=True)
class FormatDataset(Dataset):
    @property
    def name(self) -> str:
        """Apart from the main benchmark's topics, which attached servers keep."""
        return f"formats-{super().name}"


class FormatReplay(LastwordReplay):
    """Its settings hold the keys to add to `source`, and to the one route."""

    def spawn(self, supervisor: Supervisor) -> SupervisedProcess:
        path = write_pipeline(self.job, supervisor.folder / "pipeline.yaml")
        pipeline = yaml.safe_load(path.read_text())
        pipeline["source"] |= self.settings["source"]
        pipeline["route"] = [{"source-topic": ".*", **self.settings["route"]}]
        path.write_text(yaml.safe_dump(pipeline))
        return supervisor.spawn("lastword", [LASTWORD, "replay", path])


def records_in(encoding: Encoding, history: History) -> Iterator[Record]:
    records = Records(history)
    for events in chunks(history.delivery_order):
        for topic, key, value in records.of(events):
            if value or encoding.tombstones:
                yield topic, encoding.key(decode(key)), value and encoding.value(decode(value))


def measure(servers: Servers, dataset: Dataset, encoding: Encoding, runs: int) -> Figures:
    with job_for(servers, dataset, "bench_formats") as job, Registry(AVRO_SCHEMAS) as registry:
        topics = Topics(job.bootstrap_servers, dataset)
        source = {"format": encoding.format, "schema-registry": {"url": registry.url}}
        topics.create_empty()
        try:
            producer = topics.producer(linger_ms=100)
            send(producer, records_in(encoding, job.target.history))
            producer.flush()
            figures = []
            for _ in range(runs):
                job.target.create_empty()
                figures.append(measure_backlog(FormatReplay(job, {"source": source, "route": encoding.route})))
        finally:
            topics.delete()
            job.target.query(f"DROP DATABASE IF EXISTS {job.target.database}")
    return rounded(medians(figures))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.formats", description="Time a replay in each format.")
    add = parser.add_argument
    add("--only", nargs="+", choices=ENCODINGS, default=list(ENCODINGS), metavar="NAME", help=", ".join(ENCODINGS))
    add("--events", type=int, default=500_000, help="over a fifth as many keys (default: 500000)")
    add("--runs", type=int, default=1, help="runs of each format (default: 1)")
    add("--output", type=Path, help="a JSON file for all the figures")
    add("--attach", metavar="KAFKA,MYSQL", help="use running servers, such as those of `python -m bench --serve`")
    options = parser.parse_args()
    if options.runs < 1 or options.events < 100:
        parser.error("--runs must be at least 1, and --events at least 100")
    return options


def main(options: argparse.Namespace) -> int:
    dataset = FormatDataset("churn", options.events, options.events // 5, schemas=False)
    results = {}
    print(f"{dataset.events:,} events, start-up included\n{'':26}{'seconds':>9}{'events/s':>10}{'wrong rows':>12}")
    with open_servers(options.attach) as servers:
        for name in options.only:
            figures = results[name] = measure(servers, dataset, ENCODINGS[name], options.runs)
            seconds = figures["seconds"]
            print(f"{name:26}{seconds:9.1f}{dataset.events / seconds:10,.0f}{figures['rows_wrong']:12.0f}", flush=True)
    if options.output:
        options.output.write_text(json.dumps({"events": dataset.events, "formats": results}, indent=2) + "\n")
    return int(any(figures["rows_wrong"] for figures in results.values()))


if __name__ == "__main__":
    with ending_plainly():
        sys.exit(main(parse_options()))
