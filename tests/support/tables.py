"""Typed columns for test messages, and ways to try every order of them."""

import base64
import re
from decimal import Decimal
from itertools import permutations

import pytest

from lastword.errors import CannotRun
from lastword.model.values import DECIMAL
from tests.support.messages import field


def b64(data):
    return base64.b64encode(data).decode()


def decimal_field(name, precision, scale, **more):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    return field(name, "bytes", DECIMAL, parameters=parameters, **more)


def unscaled(text):
    """A decimal as Kafka Connect writes it, at the scale of `text`."""
    sign, digits, _ = Decimal(text).as_tuple()
    number = int("-" * sign + "".join(map(str, digits)))
    return b64(number.to_bytes(number.bit_length() // 8 + 1, signed=True))


def time_field(name, logical, **more):
    wire = "string" if logical.startswith(("Zoned", "Iso")) else "int32" if logical in ("Date", "Time") else "int64"
    return field(name, wire, f"io.debezium.time.{logical}", **more)


def json_field(name):
    return field(name, "string", "io.debezium.data.Json")


def mysql_source(position):
    """For the `source` of `messages.change`."""
    return {"connector": "mysql", "file": "binlog.000001", "pos": position, "row": 0, "sequence": None, "lsn": None}


def route(**keys):
    return [{"source-topic": ".*", **{name.replace("_", "-"): value for name, value in keys.items()}}]


def types_of(target, table="items"):
    """Without the display widths that MariaDB still shows."""
    described = [(row[0], row[1]) for row in target.query(f"SHOW COLUMNS FROM `{table}`")]
    texts = {name: kind.decode() if isinstance(kind, bytes) else kind for name, kind in described}
    return {name: re.sub(r"(?<=int)\(\d+\)", "", kind) for name, kind in texts.items() if name[0] != "_"}


def in_every_order(target, records, columns="*", **keys):
    """The distinct tables that result, one record a transaction. Each order has its own topics and table."""
    orders = list(permutations(records))
    fed = [record | {"topic": f"o{n}.{record['topic']}"} for n, order in enumerate(orders) for record in order]
    routes = route(**{"source_topic": r"(o\d+)\.(.*)", "sink_table": "${1}"} | keys)
    target.apply(fed, batch=1, route=routes)
    tables = target.tables()
    return {
        tuple(sorted(target.query(f"SELECT {columns} FROM o{n}"))) if f"o{n}" in tables else ()
        for n in range(len(orders))
    }


def refusal(target, records, **sections):
    with pytest.raises(CannotRun) as refused:
        target.apply(records, **sections)
    return str(refused.value)


def mend(target, message):
    """Runs the SQL that a refusal or a dead letter gives."""
    target.query(re.search(r"Run: (ALTER TABLE .*);", message, re.DOTALL)[1])
