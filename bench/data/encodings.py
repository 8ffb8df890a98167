"""The benchmark's events, written again in each format that lastword reads."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
from msgspec.json import decode, encode

from bench.data import orders
from bench.data.schemas import Schema, key_schema, value_schema

Json = dict[str, Any]

ALL_TYPES = Path(__file__).parents[2] / "tests" / "cases" / "pg-types" / "records.jsonl.gz"
_KEY, _VALUE = decode(key_schema("orders")), decode(value_schema("orders"))
_ROW = _VALUE["fields"][0]
_KINDS = {"c": "insert", "u": "update", "d": "delete"}


@dataclass(frozen=True)
class Encoding:
    format: str
    #: From Debezium's envelope; None makes a tombstone.
    value: Callable[[Json], bytes | None]
    key: Callable[[Json], bytes] = encode
    #: Whether a tombstone follows each delete.
    tombstones: bool = False
    route: Json = field(default_factory=dict)


def _with_schema(schema: Schema) -> Callable[[Json], bytes]:
    opening = b'{"schema":%b,"payload":' % encode(schema)
    return lambda payload: opening + encode(payload) + b"}"


def _row(event: Json) -> Json:
    return dict(event["after"] or event["before"])


def _flattened() -> Callable[[Json], bytes]:
    added = {"__deleted": "string", "__lsn": "int64", "__source_ts_ms": "int64"}
    write = _with_schema({**_ROW, "fields": _ROW["fields"] + [{"field": n, "type": t} for n, t in added.items()]})

    def flatten(event: Json) -> bytes:
        values = str(event["op"] == "d").lower(), event["source"]["lsn"], event["source"]["ts_ms"]
        return write(_row(event) | dict(zip(added, values, strict=True)))

    return flatten


def _readable(event: Json) -> Json:
    """The row as MySQL would print it."""
    row = _row(event)
    return row | {
        "is_gift": int(row["is_gift"]),
        "shipping": row["shipping"] and decode(row["shipping"]),
        "deliver_on": row["deliver_on"] and str(date(1970, 1, 1) + timedelta(row["deliver_on"])),
        **{name: row[name].replace("T", " ").removesuffix("Z") for name in ("created_at", "updated_at")},
    }


_MYSQL_TYPES = {name: text.split(" NOT")[0].replace(" ", "").lower() for name, text in orders.COLUMNS.items()}


def _canal(event: Json) -> bytes:
    row = {name: v if v is None or isinstance(v, str) else encode(v).decode() for name, v in _readable(event).items()}
    times = {"es": event["source"]["ts_ms"] // 1000 * 1000, "ts": event["ts_ms"]}
    about = {"database": "shop", "table": "orders", "isDdl": False, "mysqlType": _MYSQL_TYPES, "pkNames": ["id"]}
    return encode({"data": [row], **about, **times, "type": _KINDS[event["op"]].upper()})


def _maxwell(event: Json) -> bytes:
    about = {"database": "shop", "table": "orders", "type": _KINDS[event["op"]], "xid": event["source"]["txId"]}
    return encode({**about, "ts": event["source"]["ts_ms"] // 1000, "data": _readable(event)})


def _avro_type(schema: Schema, defined: set[str]) -> Any:
    """As Kafka Connect's Avro converters translate a schema."""
    avro: Any = schema.get("name")
    if schema["type"] != "struct":
        avro = {"type": {"int16": "int", "int32": "int", "int64": "long"}.get(schema["type"], schema["type"])}
        avro |= {"connect.type": schema["type"], **({"connect.name": schema["name"]} if "name" in schema else {})}
    elif avro not in defined:
        defined.add(avro)
        members = [{"name": one["field"], "type": _avro_type(one, defined)} for one in schema["fields"]]
        avro = {"type": "record", "name": avro, "fields": members}
    return ["null", avro] if schema["optional"] else avro


#: Their ids are 1 and 2.
AVRO_SCHEMAS = [encode(_avro_type(schema, set())).decode() for schema in (_KEY, _VALUE)]


def _avro(schema_id: int) -> Callable[[Json], bytes]:
    schema = fastavro.parse_schema(decode(AVRO_SCHEMAS[schema_id - 1]))

    def write(value: Json) -> bytes:
        stream = BytesIO()
        fastavro.schemaless_writer(stream, schema, value)
        return schema_id.to_bytes(5) + stream.getvalue()

    return write


@cache
def _all_types() -> tuple[Callable[[Json], bytes], list[Json]]:
    """A writer for `orders` with a column more for each type in a real capture, and that capture's values."""
    with gzip.open(ALL_TYPES) as lines:
        messages = [decode(text) for line in lines if (text := decode(line)["value"])]
    widest = max((message["schema"] for message in messages), key=lambda schema: len(schema["fields"][0]["fields"]))
    columns = [column for column in widest["fields"][0]["fields"] if column["field"] not in orders.COLUMNS]
    rows = [row for message in messages if message["schema"] == widest and (row := message["payload"]["after"])]
    images = [image | {"fields": image["fields"] + columns} for image in _VALUE["fields"][:2]]
    write = _with_schema(_VALUE | {"fields": images + _VALUE["fields"][2:]})
    return write, [{column["field"]: row[column["field"]] for column in columns} for row in rows]


def _wide(event: Json) -> bytes:
    write, rows = _all_types()
    more = rows[event["source"]["txId"] % len(rows)]
    return write(event | {image: event[image] and event[image] | more for image in ("before", "after")})


ENCODINGS = {
    "debezium-json": Encoding("debezium-json", _with_schema(_VALUE), _with_schema(_KEY), tombstones=True),
    "debezium-json-no-schemas": Encoding("debezium-json", encode, tombstones=True),
    "flattened": Encoding("debezium-json", _flattened(), _with_schema(_KEY)),
    "debezium-avro": Encoding("debezium-avro", _avro(2), _avro(1), tombstones=True),
    "canal-json": Encoding("canal-json", _canal),
    "maxwell-json": Encoding("maxwell-json", _maxwell, lambda key: encode({"table": "orders", "pk.id": key["id"]})),
    "json": Encoding(
        "json", lambda event: encode(_readable(event)) if event["after"] else None, route={"order-by": "updated_at"}
    ),
    "wide-all-types": Encoding("debezium-json", _wide, _with_schema(_KEY), tombstones=True),
}
