"""A user's own deserialization class, and with it every other format through one real job."""

import json
import os
import re
import uuid
from pathlib import Path

import pytest

from bench.data.registry import Registry
from lastword.errors import CannotRun
from lastword.formats.registry import format_class
from tests.formats import test_canal, test_maxwell
from tests.formats.test_avro import twin_of
from tests.support.commands import create_topic, kafka_source, lastword, produce
from tests.support.corpus import differences, in_order
from tests.support.decoding import as_bytes, feed
from tests.support.messages import field, tombstone, upsert

ROOT = Path(__file__).parents[2]
ROUTE = {"source-topic": ".*people", "format": "udfs.cloud_events:CloudEvents", "key": "id"}


def event(action, second, sequence, key, name=""):
    headers = {
        "ce_type": f"shop.person.{action}",
        "ce_time": f"2027-01-01T00:00:0{second}Z",
        "ce_sequence": str(sequence),
    }
    return {"topic": "people", "key": None, "value": json.dumps({"id": key, "name": name}), "headers": headers}


EVENTS = [
    event("created", 1, 1, 1, "first"),
    event("updated", 1, 2, 1, "second"),
    event("created", 1, 3, 2),
    event("deleted", 2, 0, 2),
]


def test_the_example_converges_and_refuses_what_it_cannot_read(target):
    bad = [event("viewed", 1, 1, 3), event("created", "x", 1, 3), event("created", 1, 1, 3) | {"value": "{"}]
    feed(target, in_order(EVENTS, "shuffled") + bad, batch=1, route=[ROUTE])
    assert target.rows("people") == [(1, "second")]
    assert all(words in cause for words, cause in zip(("ce_type", "ce_time", "JSON"), target.causes(), strict=True))


def test_the_manuals_class_works(target, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "formats.md").read_text(), re.DOTALL)[1]
    (target.folder / "manual_format.py").write_text(code)
    monkeypatch.syspath_prepend(target.folder)
    records = [{"topic": "items", "value": f'{time} {{"id": 1, "value": {time}}}'} for time in (10, 9)]
    feed(target, records, source={"format": "manual_format:Stamped"})
    assert target.rows() == [(1, 10)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("canal", "canal-json"),
        ("udfs.absent:Format", "PYTHONPATH"),
        ("udfs.cloud_events:Absent", "cannot load"),
        ("udfs.cloud_events:version_of", "must be a subclass"),
        ("lastword.formats:DeserializationSchema", "lacks the method"),
    ],
)
def test_a_format_that_cannot_be_used_is_refused(name, words):
    with pytest.raises(CannotRun, match=words):
        format_class(name)


@pytest.mark.flink
def test_every_format_in_one_job_from_kafka(target, kafka):
    prefix = f"{uuid.uuid4().hex}."
    schemas, avro = twin_of("pg-types")
    broken = b"\xff\0 not JSON"
    unfit = upsert(4, 4, 44, fields=[field("value", "string")]) | {"topic": "compacted"}
    records = [
        *EVENTS[::-1],
        event("created", 1, 1, 3) | {"headers": {}},
        *avro,
        test_canal.message("INSERT", 0, (1, "canal"), topic="canal", table="canal"),
        test_maxwell.message("insert", 0, 1, "maxwell"),
        *(record | {"topic": "compacted"} for record in (upsert(1, 1), upsert(2, 2), tombstone(upsert(1, 1)))),
        upsert(3, 3) | {"topic": "compacted", "value": broken},
        unfit,
    ]
    for topic in {record["topic"] for record in records}:
        create_topic(kafka, prefix + topic, configs={"cleanup.policy": "compact"} if topic == "compacted" else {})
    wire = [{"headers": {}} | one | {part: as_bytes(one.get(part)) for part in ("key", "value")} for one in records]
    produce(kafka, wire, prefix)
    formats = {r".*\.public\..*": "debezium-avro", ".*canal": "canal-json", ".*maxwell.*": "maxwell-json"}
    routes = [ROUTE, *({"source-topic": topic, "format": name} for topic, name in formats.items())]
    with Registry(schemas) as registry:
        source = kafka_source(kafka, prefix) | {"schema-registry": {"url": registry.url}}
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        file = target.pipeline_file(source=source, route=routes)
        done = lastword("replay", file, env=environment, cwd=target.folder)
    assert done.returncode == 1, done.stderr
    assert target.rows("people") == [(1, "second")]
    assert differences(target, "pg-types") == []
    assert [target.rows(table) for table in ("canal", "items", "compacted")] == [
        [(1, "canal")],
        [(1, "maxwell")],
        [(2, "")],
    ]
    letters = target.query("SELECT record_value FROM _lastword_dead_letters ORDER BY topic, kafka_offset")
    assert letters == [(broken,), (unfit["value"].encode(),), (b'{"id": 3, "name": ""}',)]
