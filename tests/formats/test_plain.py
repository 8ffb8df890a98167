"""Plain JSON rows."""

from decimal import Decimal

import pytest

from tests.support.corpus import in_order
from tests.support.decoding import feed, numbered

PLAIN = {"source": {"format": "json"}, "route": [{"source-topic": "items", "key": "id", "order-by": "at"}]}


def row(key, at, **more):
    return {"topic": "items", "key": str(key), "value": {"id": key, "at": at, **more}}


@pytest.mark.parametrize("order", ["emitted", "reversed", "shuffled"])
def test_timestamps_order_then_offsets_and_deletes_come_in_two_forms(target, order):
    history = [
        row(1, "2027-01-01T10:00:00Z", value="later"),
        row(1, "2027-01-01T17:59:59.999+08:00", value="earlier"),
        row(2, "2027-01-01 10:00:00", value="z"),
        row(2, "2027-01-01T10:00:00Z", value="a"),
        row(3, "2027-01-02T00:00:00Z", __deleted=True),
        row(3, "2027-01-01T00:00:00Z", value="stale"),
        row(4, "2027-01-01T00:00:00Z", value="erased", __deleted=False),
        row(4, "") | {"value": None},
    ]
    feed(target, in_order(numbered(history), order), batch=1, **PLAIN)
    assert (target.rows(columns="id, value"), target.causes()) == ([(1, "later"), (2, "a")], [])


def test_no_member_is_taken_for_debeziums(target):
    members = '"__version":7,"source":"web","position":0.10000000000000000001,"ddl":"x"'
    feed(target, [row(1, 0) | {"value": f'{{"id":1,"at":1,{members}}}'}], **PLAIN)
    assert target.rows() == [(1, 1, 7, "web", Decimal("0.10000000000000000001"), "x")]


def test_rows_that_cannot_be_ordered_are_dead_letters(target):
    values = ["null", "true", '"yesterday"', "1.5", "1e999999", "[]", str(2**63)]
    records = [row(1, 0) | {"value": f'{{"id":1,"at":{value}}}'} for value in values]
    feed(target, [*records, row(1, 1, __deleted="yes")], **PLAIN)
    *unordered, unsure = target.causes()
    assert ["`order-by` column at" in cause for cause in unordered] == [True] * len(values)
    assert (unsure, target.rows()) == ("__deleted must be true or false", [])
