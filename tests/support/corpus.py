"""The captures in tests/cases, and a comparison of MySQL with their sources' final tables."""

import gzip
import json
import random
from pathlib import Path

from lastword.demo.compare import wrong_rows

CASES = Path(__file__).parents[1] / "cases"
#: These lose values before Kafka or need more than the minimal pipeline file, and have tests of their own.
SPECIAL = ("*-exotic", "mysql-types", "pg-types-connect", "*-toast-rekey*", "*-schemaless", "*-failover*", "pg-outbox")
ORDINARY = sorted(case.name for case in CASES.iterdir() if case.is_dir() and not any(map(case.match, SPECIAL)))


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
    return sorted(
        f"{table} {key} {fault}"
        for table, expected in expected_of(case).items()
        for key, faults in wrong_rows(target.query, prefix + table, expected, skip).items()
        for fault in faults
    )
