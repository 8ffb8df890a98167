"""Debezium records for tests, shaped like the lines of tests/cases."""

import json

TOPIC = "shop.public.items"
START_US = 1_800_000_000_000_000
UNAVAILABLE = "__debezium_unavailable_value"
_TYPES = {bool: "boolean", int: "int64", float: "double"}


def field(name, connect_type, logical=None, **more):
    return {"type": connect_type, "optional": True, "field": name} | ({"name": logical} if logical else {}) | more


def change(op, lsn, row, *, key=("id",), topic=TOPIC, fields=(), schemas=True, at=None, source=(), **envelope):
    """A PostgreSQL event. Time follows `lsn` unless `at` (seconds from the start) is given.

    Column types follow the values, except for those in `fields`. A delete's `row` is its `before`.
    """
    time = START_US + (lsn * 1000 if at is None else int(at * 1_000_000))
    position = {"sequence": json.dumps([None if op == "r" else str(lsn), str(lsn)], separators=(",", ":")), "lsn": lsn}
    payload = {
        "before": row if op == "d" else None,
        "after": None if op in "dt" else row,
        "source": {"connector": "postgresql", "ts_ms": time // 1000, "ts_us": time, **position}
        | {"snapshot": "true" if op == "r" else None, **dict(source)},
        "op": op,
        "ts_ms": time // 1000 + 1,
        "ts_ns": time * 1000 + 1_000_000,
    } | envelope
    declared = {one["field"]: one for one in fields}
    columns = [declared.get(name) or field(name, _TYPES.get(type(value), "string")) for name, value in row.items()]
    images = [field(image, "struct", f"{topic}.Value", fields=columns) for image in ("before", "after")]
    key_payload = {name: row[name] for name in key} if key and op != "t" else None
    key_columns = [column for name in key for column in columns if column["field"] == name]
    return {
        "topic": topic,
        "key": key_payload and _message(key_payload, key_columns if schemas else None, f"{topic}.Key"),
        "value": _message(payload, images if schemas else None, f"{topic}.Envelope"),
        "headers": {},
    }


def upsert(key, lsn, value="", **options):
    return change("u", lsn, {"id": key, "value": value}, **options)


def delete(key, lsn, **options):
    return change("d", lsn, {"id": key, "value": ""}, **options)


def truncate(lsn, **options):
    return change("t", lsn, {"id": 0, "value": ""}, **options)


def tombstone(record):
    return record | {"value": None}


def _message(payload, fields, name):
    message = (
        payload
        if fields is None
        else {"schema": {"type": "struct", "fields": fields, "name": name}, "payload": payload}
    )
    return json.dumps(message, separators=(",", ":"), ensure_ascii=False)
