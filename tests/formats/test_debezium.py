"""Debezium's JSON beyond the ordinary captures: other connectors, old versions, keys, tombstones, flattened rows."""

import json
from itertools import permutations

import pytest

from tests.support.corpus import differences, in_order, records_of
from tests.support.decoding import feed, numbered
from tests.support.messages import START_US, TOPIC, change, delete, tombstone, upsert

ORDERS = ["emitted", "reversed", "shuffled"]
NOW_MS = START_US // 1000


def envelope(op, key, value, source, **more):
    """With no schema, and by default with one envelope time, so that only `source` can order it."""
    row = {"id": key, "value": value}
    images = {"before": row if op == "d" else None, "after": None if op == "d" else row}
    times = {"ts_ms": NOW_MS, "ts_ns": NOW_MS * 10**6}
    return {"topic": TOPIC, "key": {"id": key}, "value": images | {"source": source, "op": op} | times | more}


def sql_server(commit, change_lsn, serial):
    position = {"commit_lsn": commit, "change_lsn": change_lsn, "event_serial_no": serial}
    return {"connector": "sqlserver", "ts_ms": NOW_MS, "snapshot": "false", **position}


def oracle(commit, scn):
    return {"connector": "oracle", "ts_ms": NOW_MS, "snapshot": "false", "commit_scn": commit, "scn": scn}


#: Each is one key's changes, oldest first. A snapshot is sent before the log is.
HISTORIES = {
    # Three hexadecimal numbers. The commit leads; a key change is a delete and a create with serial numbers 1 and 2.
    "sqlserver": [
        ("r", sql_server("00000027:00000758:0005", None, None) | {"snapshot": "true"}),
        ("u", sql_server("00000027:00000ac0:0007", "00000027:00000ac0:0002", 2)),
        ("u", sql_server("00000027:00000db0:0007", "00000027:00000700:0009", 2)),
        ("d", sql_server("00000027:00000db0:0007", "00000027:00000700:000a", 1)),
        ("c", sql_server("00000027:00000db0:0007", "00000027:00000700:000a", 2)),
        ("u", sql_server("f0000028:00000001:0001", "f0000028:00000001:0000", 2)),
    ],
    # Decimal numbers as text, or in the first releases as numbers. A transaction may begin before the snapshot.
    "oracle": [
        ("r", oracle(None, "990") | {"snapshot": "true"}),
        ("u", oracle("999", "980")),
        ("d", oracle("1000", "970")),
        ("c", oracle(1000, 971)),
        ("u", oracle("18446744073709551615", "9223372036854775808")),
    ],
    "mysql 0.9": [
        ("c", {"ts_sec": 0, "file": "mysql-bin.000003", "pos": 154, "row": 0, "snapshot": True}),
        ("u", {"ts_sec": 1, "file": "mysql-bin.000003", "pos": 900, "row": 1, "snapshot": False}),
        ("u", {"ts_sec": 1, "file": "mysql-bin.000003", "pos": 1000, "row": 0, "snapshot": None}),
    ],
    "postgresql 1.2": [
        ("r", {"connector": "postgresql", "ts_ms": NOW_MS, "lsn": 90, "snapshot": "last"}),
        ("d", {"connector": "postgresql", "ts_ms": NOW_MS, "lsn": 99, "snapshot": "false"}),
        ("c", {"connector": "postgresql", "ts_ms": NOW_MS, "lsn": 100, "snapshot": "false"}),
    ],
    "flink cdc": [
        ("r", {"connector": "mysql", "ts_ms": 0, "file": "", "pos": 0, "row": 0, "snapshot": "false"}),
        ("u", {"connector": "mysql", "ts_ms": NOW_MS, "file": "bin.000001", "pos": 4, "row": 0, "snapshot": "false"}),
    ],
}


@pytest.mark.parametrize("connector", HISTORIES)
def test_the_later_of_any_two_positions_wins(target, items, connector):
    history, records, expected = HISTORIES[connector], [], []
    old = {"ts_ns": None} if connector not in ("sqlserver", "oracle") else {}
    for key, pair in enumerate(permutations(range(len(history)), 2)):
        records += [envelope(history[at][0], key, f"v{at}", history[at][1], **old) for at in pair]
        expected += [(key, f"v{max(pair)}")] * (history[max(pair)][0] != "d")
    feed(target, records, batch=7)
    assert (target.rows(), target.causes()) == (expected, [])


def test_without_nanoseconds_the_offset_orders_a_compressed_transaction(target, items):
    source = {"connector": "mysql", "ts_ms": NOW_MS, "file": "bin.000001", "pos": 4, "row": 0}
    records = numbered([envelope("u", 1, value, source, ts_ns=None) for value in ("z", "a", "m")])
    feed(target, records[::-1], batch=1)
    assert target.rows() == [(1, "m")]


def test_an_envelope_with_no_source_needs_order_by(target):
    records = [{"topic": TOPIC, "value": {"before": None, "after": {"id": 1, "n": n}, "op": "c"}} for n in (5, 3)]
    feed(
        target,
        records,
        route=[{"source-topic": ".*", "key": "id", "order-by": "n", "columns": {"id": "int32", "n": "int32"}}],
    )
    assert target.rows() == [(1, 5)]


@pytest.mark.parametrize("order", ORDERS)
def test_records_with_no_key_take_it_from_the_route(target, order):
    records = [
        change("c", 1, {"id": 1, "value": "a"}, key=()),
        change("c", 2, {"id": 2, "value": "b"}, key=()),
        change("u", 3, {"id": 3, "value": "a"}, key=(), before={"id": 1, "value": "a"}),
        change("d", 4, {"id": 2, "value": "b"}, key=()),
    ]
    feed(target, in_order(records, order), batch=1, route=[{"source-topic": ".*", "key": "id"}])
    assert (target.rows(), target.causes()) == ([(3, "a")], [])


def test_a_key_in_the_kafka_key_alone_is_enough(target):
    feed(target, [upsert(1, 1), upsert(2, 2), delete(1, 3, before=None), tombstone(delete(1, 3))])
    assert (target.rows(), target.causes()) == ([(2, "")], [])


def test_a_routes_key_is_never_taken_from_postgresqls_filler(target):
    feed(target, [upsert(1, 1, ""), delete(1, 2)], route=[{"source-topic": ".*", "key": "value"}])
    assert "REPLICA IDENTITY" in target.causes()[-1]


@pytest.mark.parametrize("order", ORDERS)
def test_on_a_compacted_topic_a_tombstone_deletes_what_came_before_it(target, order):
    elsewhere = {"partition": 1}
    history = [upsert(1, 1), upsert(2, 2), upsert(3, 3), tombstone(upsert(1, 0)), tombstone(upsert(2, 0))]
    history += [upsert(2, 9, "back"), tombstone(upsert(3, 0)) | elsewhere]
    feed(target, in_order(numbered(history), order), batch=1, compacted=True)
    assert (target.rows(), target.causes()) == ([(2, "back"), (3, "")], [])


@pytest.mark.parametrize("ts_ns", [START_US * 1000, None])
def test_elsewhere_a_repeated_tombstone_deletes_nothing_even_as_a_workers_first_record(target, ts_ns):
    records = numbered([delete(1, 1, ts_ns=ts_ns), upsert(1, 2, "back", ts_ns=ts_ns), tombstone(delete(1, 1))])
    feed(target, records[:2])
    feed(target, records[2:])
    assert target.rows() == [(1, "back")]


def flat(key, lsn, value="", **more):
    row = {"id": key, "value": value, "__lsn": lsn, "__source_ts_ms": NOW_MS, **more}
    return {"topic": TOPIC, "key": {"id": key}, "value": row}


@pytest.mark.parametrize("order", ORDERS)
def test_flattened_rows_are_deleted_by_tombstones_unless_they_can_say_so(target, items, order):
    target.query("CREATE TABLE said LIKE items")
    said = {"topic": "shop.said"}
    history = [flat(1, 1), flat(2, 2), tombstone(flat(1, 0)), tombstone(flat(2, 0)), flat(2, 3, "back")]
    history += [flat(1, 1, __deleted="false") | said, flat(1, 2, __deleted="true") | said]
    history += [flat(2, 4, "back", __deleted="false") | said, tombstone(flat(2, 0)) | said]
    feed(target, in_order(numbered(history), order), batch=1)
    assert (target.rows(), target.rows("said"), target.causes()) == ([(2, "back")], [(2, "back")], [])


def test_tombstones_can_be_ignored(target, items):
    feed(target, [flat(1, 1), tombstone(flat(1, 0))], route=[{"source-topic": ".*", "tombstones": "ignore"}])
    assert target.rows() == [(1, "")]


def test_a_flattened_table_may_have_columns_named_as_an_envelopes_members(target):
    target.query("CREATE TABLE items (id INT PRIMARY KEY, value TEXT, op TEXT, `before` TEXT, after TEXT, source TEXT)")
    feed(target, [flat(1, 1, op="edit", before="x", after="y", source="web")])
    assert (target.rows(), target.causes()) == ([(1, "", "edit", "x", "y", "web")], [])


@pytest.mark.parametrize("case", ["pg-connector-restart", "mysql-schema-change"])
def test_the_connectors_own_topics_are_skipped_without_schemas_too(target, case):
    def payload(text):
        return text and json.dumps(json.loads(text)["payload"])

    records = [
        record | {"key": payload(record["key"]), "value": payload(record["value"])} for record in records_of(case)
    ]
    own = [record for record in records if record["topic"].count(".") < 2]
    feed(target, own)
    assert own and target.causes() == []
    assert all(table.startswith("_lastword_") for table in target.tables())


def test_spacing_and_the_order_of_members_do_not_matter(target):
    def respaced(text):
        return text and json.dumps(dict(reversed(json.loads(text).items())), indent=2) + "\n"

    records = records_of("pg-toast-arrays")
    feed(target, [record | {"key": respaced(record["key"]), "value": respaced(record["value"])} for record in records])
    assert (differences(target, "pg-toast-arrays"), target.causes()) == ([], [])
