"""The captures in tests/cases, and a comparison of MySQL with their sources' final tables."""

import gzip
import json
import random
import struct
from decimal import Decimal
from pathlib import Path

from lastword.model.values import clock_text

CASES = Path(__file__).parents[1] / "cases"
#: These lose values before Kafka or need more than the minimal pipeline file, and have tests of their own.
SPECIAL = ("*-exotic", "mysql-types", "pg-types-connect", "*-toast-rekey*", "*-schemaless", "*-failover*", "pg-outbox")
ORDINARY = sorted(case.name for case in CASES.iterdir() if case.is_dir() and not any(map(case.match, SPECIAL)))

_FROM_MYSQL = {
    "bool": bool,
    "bits": lambda value: int.from_bytes(value) if isinstance(value, bytes) else value,
    "bytes": bytes.hex,
    "date": str,
    "datetime": lambda value: f"{value.isoformat(' ', 'microseconds')}",
    "instant": lambda value: f"{value.isoformat(' ', 'microseconds')}",
    "time": clock_text,
    "json": json.loads,
}


def records_of(case, prefix=""):
    """`prefix` goes before each topic's last segment, and so before each table's name."""
    with gzip.open(CASES / case / "records.jsonl.gz") as lines:
        records = [json.loads(line) for line in lines]
    for record in records:
        head, dot, table = record["topic"].rpartition(".")
        record["topic"] = f"{head}{dot}{prefix}{table}"
    return records


def expected_of(case):
    return json.loads((CASES / case / "expected.json").read_text(encoding="utf-8"))


def in_order(records, order, seed=0):
    if order != "shuffled":
        return records if order == "emitted" else records[::-1]
    rng = random.Random(seed)
    repeated = [record for record in records for _ in range(rng.randint(1, 3))]
    return rng.sample(repeated, len(repeated))


def differences(target, case, prefix="", skip=()):
    """What differs, as text; empty if the tables equal the source's. `skip` names columns to leave out."""
    found = []
    for table, expected in expected_of(case).items():
        kinds = {column: kind for column, kind in expected["columns"].items() if column not in skip}
        stored = _by_key(_stored(target, prefix + table, kinds), expected["key"])
        wanted = _by_key(({c: _wanted(kinds[c], row[c]) for c in kinds} for row in expected["rows"]), expected["key"])
        found += [f"{table} {key} should not be there" for key in stored.keys() - wanted.keys()]
        found += [f"{table} {key} is missing" for key in wanted.keys() - stored.keys()]
        found += [
            f"{table} {key} {column}: {stored[key][column]!r:.80} should be {value!r:.80}"
            for key in wanted.keys() & stored.keys()
            for column, value in wanted[key].items()
            if not _same(kinds[column], value, stored[key][column])
        ]
    return sorted(found)


def _stored(target, table, kinds):
    if table not in target.tables():
        return
    # MySQL prints a FLOAT with six digits unless it is made a double first.
    columns = ", ".join(f"`{column}`{' + 0e0' * (kind == 'float')}" for column, kind in kinds.items())
    for row in target.query(f"SELECT {columns} FROM `{table}`"):
        yield {
            column: _FROM_MYSQL[kind](value) if value is not None and kind in _FROM_MYSQL else value
            for (column, kind), value in zip(kinds.items(), row, strict=True)
        }


def _wanted(kind, value):
    return Decimal(value) if kind == "decimal" and value is not None else value


def _same(kind, wanted, stored):
    if kind == "float" and wanted and stored and abs(wanted) < 3.5e38:
        return stored in (wanted, *struct.unpack("f", struct.pack("f", wanted)))
    return wanted == stored


def _by_key(rows, key):
    return {tuple(row[column] for column in key): row for row in rows}
