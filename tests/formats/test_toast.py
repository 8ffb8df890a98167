"""Debezium's placeholder for a value that it does not have."""

import base64
import json

import pytest

from lastword.errors import CannotRun
from lastword.formats.placeholders import Placeholder
from tests.support.corpus import differences, in_order, records_of
from tests.support.messages import UNAVAILABLE, change, upsert

RAW = UNAVAILABLE.encode()
ENCODED = base64.b64encode(RAW).decode()
SPELLINGS = {
    "text": UNAVAILABLE,
    "bytea": ENCODED,
    "bytea as hex": RAW.hex(),
    "text[]": [UNAVAILABLE],
    "bytea[]": [ENCODED],
    "int[]": list(RAW),
    "uuid[]": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
    "hstore as a map": {UNAVAILABLE: UNAVAILABLE},
    "hstore as JSON": f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}',
}


@pytest.mark.parametrize("spacing", [{"separators": (",", ":")}, {}, {"indent": 8}])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_found_and_nothing_like_it(spelling, spacing):
    row = {"id": 1, "big": SPELLINGS[spelling], "about": f"see {UNAVAILABLE}", "numbers": [*RAW, 0]}
    placeholder = Placeholder(UNAVAILABLE)
    for columns in (row, {"big": row["big"]}):
        assert placeholder.columns_in(json.dumps(columns, **spacing).encode()) == ("big",)


def test_the_connectors_own_setting_is_honoured(target):
    target.apply([upsert(1, 1, UNAVAILABLE), upsert(1, 2, "n/a")], source={"unavailable-value": "n/a"})
    assert target.rows() == [(1, UNAVAILABLE)]
    assert Placeholder("hex:fffe").columns_in(b'{"a":"//4=","b":"__4=","c":[-1,-2],"d":""}') == ("a", "b", "c")
    with pytest.raises(CannotRun, match="hex digits"):
        Placeholder("hex:xyz")


def test_a_snapshot_reads_every_value_so_there_the_text_is_data(target):
    target.apply([change("r", 1, {"id": 1, "value": UNAVAILABLE})])
    assert target.rows() == [(1, UNAVAILABLE)]


@pytest.mark.parametrize("order", ["emitted", "reversed", "shuffled"])
@pytest.mark.parametrize("case", ["pg-toast-rekey", "pg-toast-rekey-json-headers"])
def test_a_key_change_leaves_null_and_a_dead_letter_with_the_remedy(target, case, order):
    target.apply(in_order(records_of(case), order), batch=4)
    toasted = ("body", "meta", "attachment")
    assert differences(target, case, skip=toasted) == []
    unknown = {(101, "body"), (101, "meta"), (101, "attachment"), (102, "body"), (102, "attachment")}
    unknown |= {(203, column) for column in toasted}
    assert [line.partition(" should")[0] for line in differences(target, case)] == [
        f"documents ({key},) {column}: None" for key, column in sorted(unknown)
    ]
    keys = {
        json.loads(key)["payload"]["id"] for (key,) in target.query("SELECT record_key FROM _lastword_dead_letters")
    }
    assert keys == {101, 102, 103, 203}
    assert all("body, meta, attachment" in cause and "REPLICA IDENTITY FULL" in cause for cause in target.causes())


def test_a_key_change_is_no_dead_letter_if_the_route_leaves_those_columns_out(target):
    toasted = ["body", "meta", "attachment"]
    target.apply(records_of("pg-toast-rekey"), route=[{"source-topic": ".*", "exclude-columns": toasted}])
    assert (differences(target, "pg-toast-rekey", skip=toasted), target.causes()) == ([], [])
