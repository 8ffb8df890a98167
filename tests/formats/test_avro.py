"""Debezium's Avro. The files in avro/ are captures that Apicurio's converter wrote again; see avro/make.py."""

import base64
import gzip
import json
import math
from datetime import datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest

from bench.data.registry import Registry
from lastword.config.pipeline import SchemaRegistry
from lastword.config.variables import Secret
from lastword.errors import BadRecord, CannotRun
from lastword.formats.avro_schema import AvroSchema
from lastword.formats.schema_registry import RegistryClient
from tests.formats.avro.make import CASES, HERE
from tests.support.corpus import differences, in_order
from tests.support.decoding import feed

AVRO = {"format": "debezium-avro"}


def twin_of(case):
    twin = json.loads(gzip.decompress((HERE / f"{case}.json.gz").read_bytes()))
    for record in twin["records"]:
        for part in ("key", "value"):
            record[part] = record[part] and base64.b64decode(record[part])
    return twin["schemas"], twin["records"]


def record_type(name, **members):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in members.items()]}


def framed(schema, value, schema_id=1):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return schema_id.to_bytes(5) + stream.getvalue()


@pytest.mark.parametrize("case", CASES)
def test_real_converters_output_ends_as_the_source_did(target, case):
    schemas, records = twin_of(case)
    with Registry(schemas) as registry:
        feed(target, in_order(records, "shuffled"), batch=15, source=AVRO, registry={"url": registry.url})
    assert (differences(target, case), target.causes()) == ([], [])
    assert len(registry.requests) == len(set(registry.requests))


def test_plain_avro_with_a_json_key_keeps_logical_types_and_never_makes_nan_null(target):
    row = record_type(
        "Row",
        id="long",
        at={"type": "long", "logicalType": "timestamp-micros"},
        price={"type": "fixed", "name": "Price", "size": 8, "logicalType": "decimal", "precision": 9, "scale": 2},
        colour={"type": "enum", "name": "Colour", "symbols": ["red", "blue"]},
        ratio=["double", "null"],
    )
    values = {"at": 1_000_001, "price": Decimal("-12.34"), "colour": "blue"}
    records = [
        {"topic": "items", "key": {"id": key}, "value": framed(row, {"id": key, "ratio": ratio, **values})}
        for key, ratio in enumerate((0.1, None, math.nan, -math.inf))
    ]
    route = [{"source-topic": "items", "order-by": "at"}]
    with Registry([json.dumps(row)]) as registry:
        feed(target, records, source=AVRO, route=route, registry={"url": registry.url})
    same = datetime(1970, 1, 1, 0, 0, 1, 1), Decimal("-12.34"), "blue"
    assert target.rows() == [(0, *same, 0.1), (1, *same, None)]
    assert ["NaN" in cause for cause in target.causes()] == [True, True]


def test_damaged_messages_are_dead_letters(target):
    schemas, records = twin_of("pg-truncate")
    good = records[0]
    damage = {
        "wire format": b'{"id": 1}',
        "start with a zero": b"\0\0",
        "has no schema 999": (999).to_bytes(5) + good["value"][5:],
        "cut short": good["value"][:-20],
        "longer than": good["value"] + b"\0",
    }
    with Registry(schemas) as registry:
        bad = [good | {"value": value} for value in damage.values()]
        feed(target, [*bad, *records], source=AVRO, registry={"url": registry.url})
    assert [words in cause for words, cause in zip(damage, target.causes(), strict=True)] == [True] * len(damage)
    assert differences(target, "pg-truncate") == []


def test_an_outage_is_waited_out_or_stops_the_job_and_is_never_a_dead_letter(target):
    schemas, records = twin_of("pg-truncate")
    with Registry(schemas) as registry:
        for fault, words in ((503, "has not answered"), (401, "refused the login"), (404, "url"), (200, "url")):
            registry.faults = [fault]
            with pytest.raises(CannotRun, match=words):
                feed(target, records, source=AVRO, registry={"url": registry.url, "retry-seconds": 0})
        registry.faults = [500, None, 429]
        feed(target, records, source=AVRO, registry={"url": registry.url})
    assert (differences(target, "pg-truncate"), target.causes()) == ([], [])


def test_avro_without_a_registry_is_refused(target):
    with pytest.raises(CannotRun, match="schema-registry"):
        feed(target, twin_of("pg-truncate")[1], source=AVRO)


def test_references_a_login_and_a_second_url(monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "pa:ss")
    inner = record_type("shop.Value", id="int")
    with Registry() as down, Registry() as registry:
        down.faults = [503] * 9
        registry.answers["/schemas/ids/7"] = {
            "schema": json.dumps(record_type("shop.Envelope", before=["null", "Value"], after=["null", "shop.Value"])),
            "references": [{"name": "shop.Value", "subject": "a/b", "version": 2}],
        }
        registry.answers["/subjects/a%2Fb/versions/2"] = {"schema": json.dumps(inner)}
        settings = SchemaRegistry(
            url=f"{down.url}, {registry.url}/", username="me", password=Secret("${REGISTRY_PASSWORD}"), retry_seconds=0
        )
        schema = AvroSchema(RegistryClient(settings).avro_schemas(7))
    assert schema.read(b"\0\0\0\0\7\0\2\2") == {"before": None, "after": {"id": 1}}
    assert {login for _, login in registry.requests} == {"Basic " + base64.b64encode(b"me:pa:ss").decode()}


@pytest.mark.parametrize("url", ["localhost:8081", "http://me:secret@localhost:8081"])
def test_unfit_url_is_refused_without_showing_it(url):
    with pytest.raises(CannotRun, match="must start with http") as refusal:
        RegistryClient(SchemaRegistry(url=url))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record_type("Node", next=["null", "Node"]), "contains itself"),
        (record_type("Row", either=["int", "string"]), "union"),
        (record_type("Row", nothing={"type": "array", "items": "null"}), "not valid Avro"),
        ({"type": "record"}, "not valid Avro"),
    ],
)
def test_schema_that_is_no_table(schema, words):
    with pytest.raises(BadRecord, match=words):
        AvroSchema([json.dumps(schema)])
