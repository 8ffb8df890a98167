"""The Kafka Connect schemas that Debezium's PostgreSQL connector gives the table."""

import json
from typing import Any

Schema = dict[str, Any]


def key_schema(table: str) -> str:
    return _compact(_struct(f"shop.public.{table}.Key", [_field("id", "int64")]))


def value_schema(table: str) -> str:
    row = _struct(f"shop.public.{table}.Value", _row_fields(), optional=True)
    source = _struct("io.debezium.connector.postgresql.Source", _source_fields())
    block = [_field("id", "string"), _field("total_order", "int64"), _field("data_collection_order", "int64")]
    fields = [
        {**row, "field": "before"},
        {**row, "field": "after"},
        {**source, "version": 1, "field": "source"},
        {**_struct("event.block", block, optional=True), "version": 1, "field": "transaction"},
        _field("op", "string"),
        *(_field(name, "int64", optional=True) for name in ("ts_ms", "ts_us", "ts_ns")),
    ]
    return _compact({**_struct(f"shop.public.{table}.Envelope", fields), "version": 2})


def _row_fields() -> list[Schema]:
    return [
        _field("id", "int64"),
        _field("customer_id", "int32"),
        _field("status", "string"),
        _field("total", "double"),
        _field("currency", "string"),
        _field("item_count", "int16"),
        _field("is_gift", "boolean"),
        _field("shipping", "string", optional=True, name="io.debezium.data.Json", version=1),
        _field("note", "string", optional=True),
        _field("deliver_on", "int32", optional=True, name="io.debezium.time.Date", version=1),
        _field("created_at", "string", name="io.debezium.time.ZonedTimestamp", version=1),
        _field("updated_at", "string", name="io.debezium.time.ZonedTimestamp", version=1),
    ]


def _source_fields() -> list[Schema]:
    allowed = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
    snapshot = {"name": "io.debezium.data.Enum", "version": 1, "parameters": {"allowed": allowed}, "default": "false"}
    return [
        *(_field(name, "string") for name in ("version", "connector", "name")),
        _field("ts_ms", "int64"),
        _field("snapshot", "string", optional=True, **snapshot),
        _field("db", "string"),
        _field("sequence", "string", optional=True),
        *(_field(name, "int64", optional=True) for name in ("ts_us", "ts_ns")),
        *(_field(name, "string") for name in ("schema", "table")),
        *(_field(name, "int64", optional=True) for name in ("txId", "lsn", "xmin")),
        _field("origin", "string", optional=True),
        _field("origin_lsn", "int64", optional=True),
    ]


def _field(field: str, kind: str, *, optional: bool = False, **logical_type: object) -> Schema:
    return {"type": kind, "optional": optional, **logical_type, "field": field}


def _struct(name: str, fields: list[Schema], *, optional: bool = False) -> Schema:
    return {"type": "struct", "fields": fields, "optional": optional, "name": name}


def _compact(schema: Schema) -> str:
    return json.dumps(schema, separators=(",", ":"))
