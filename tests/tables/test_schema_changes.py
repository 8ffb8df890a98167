"""Columns are added and widened, in any order, and never dropped or narrowed."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal

from tests.support.messages import UNAVAILABLE, change, delete, field, truncate, upsert
from tests.support.tables import (
    b64,
    decimal_field,
    in_every_order,
    json_field,
    mend,
    mysql_source,
    refusal,
    time_field,
    types_of,
    unscaled,
)

REFUSE = {"schema-changes": "refuse"}


def test_default_of_an_added_column_reaches_old_rows_in_every_order(target):
    region = [field("region", "string", default="eu")]
    records = [
        upsert(1, 1),
        upsert(2, 2),
        change("u", 3, {"id": 2, "value": "", "region": "us"}, fields=region),
        change("c", 4, {"id": 3, "value": "", "region": None}, fields=region),
    ]
    assert in_every_order(target, records, "id, region") == {((1, "eu"), (2, "us"), (3, None))}


def test_defaults_of_every_kind_reach_old_rows(target):
    defaults = [
        (field("a", "string", default="it's \\ \0😀"), "it's \\ \0😀"),
        (field("b", "bytes", default=b64(b"\0\xff")), b"\0\xff"),
        (field("c", "boolean", default=True), 1),
        (field("d", "float", default=0.5), 0.5),
        (decimal_field("e", 6, 2, default=unscaled("-1.50")), Decimal("-1.5")),
        (time_field("f", "Date", default=1), date(1970, 1, 2)),
        (time_field("g", "MicroTime", default=5), timedelta(microseconds=5)),
        (time_field("h", "ZonedTimestamp", default="2024-01-01T00:00:00Z"), datetime(2024, 1, 1)),
        (time_field("now", "MicroTimestamp", default=0), None),
        (field("i", "bytes", "io.debezium.data.Bits", parameters={"length": "4"}, default="BQ=="), b"\5"),
        (json_field("j") | {"default": "[0.24703103303909302]"}, "[0.24703103303909302]"),
        (field("k", "array", items=field("", "int32"), default=[]), "[]"),
    ]
    fields = [column for column, _ in defaults]
    added = change("c", 9, {"id": 9} | {column["field"]: None for column in fields}, fields=fields)
    old = [change("c", lsn, {"id": key}) for lsn, key in enumerate((1, 3, 2, 3), 1)]
    target.apply([*old[:2], added, *old[2:]], batch=1)
    assert target.rows()[:3] == [(key, *(value for _, value in defaults)) for key in (1, 2, 3)]


def test_dropped_column_stays_and_ends_the_same_in_every_order(target):
    records = [
        change("c", 1, {"id": 1, "value": "a", "legacy": "one"}),
        change("c", 2, {"id": 2, "value": "b", "legacy": "two"}),
        upsert(2, 3, "c"),
        upsert(2, 4, UNAVAILABLE),
    ]
    assert in_every_order(target, records, "id, value, legacy") == {((1, "a", "one"), (2, "c", None))}


def test_widening_ends_the_same_in_every_order(target):
    def row(key, *columns):
        values = {"id": key} | {column["field"]: value for column, value in columns}
        return change("c", key, values, fields=[column for column, _ in columns])

    variable = field("d", "struct", "io.debezium.data.VariableScaleDecimal")
    records = [
        row(
            1,
            (field("n", "int16"), 7),
            (decimal_field("d", 6, 2), unscaled("1.25")),
            (field("f", "int32"), 3),
            (time_field("t", "Date"), 1),
        ),
        row(
            2,
            (field("n", "int64"), 2**62),
            (decimal_field("d", 9, 1), unscaled("12345678.5")),
            (field("f", "double"), 0.1),
            (time_field("t", "Timestamp"), 1),
        ),
        row(
            3,
            (decimal_field("n", 22, 2), unscaled("0.05")),
            (variable, {"scale": 9, "value": "AQ=="}),
            (field("f", "double"), 1e300),
            (time_field("t", "MicroTimestamp"), 1),
        ),
    ]
    assert in_every_order(target, records) == {
        (
            (1, 7, Decimal("1.25"), 3, datetime(1970, 1, 2)),
            (2, 2**62, Decimal("12345678.5"), 0.1, datetime(1970, 1, 1, 0, 0, 0, 1000)),
            (3, Decimal("0.05"), Decimal("1e-9"), 1e300, datetime(1970, 1, 1, 0, 0, 0, 1)),
        )
    }
    widest = {"id": "bigint", "n": "decimal(22,2)", "d": "decimal(65,30)", "f": "double", "t": "datetime(6)"}
    assert [types_of(target, f"o{n}") for n in range(6)] == [widest] * 6


def test_mysql_source_widens_its_integers_floats_and_propagated_lengths(target):
    def row(key, integer, real, length, *values):
        propagated = {"__debezium.source.column.type": "VARCHAR", "__debezium.source.column.length": str(length)}
        fields = [field("n", integer), field("f", real), field("s", "string", parameters=propagated)]
        return change(
            "c",
            key,
            dict(zip(["id", "n", "f", "s"], (key, *values), strict=True)),
            fields=fields,
            source=mysql_source(key),
        )

    target.query(
        "CREATE TABLE items (id BIGINT PRIMARY KEY, n TINYINT NOT NULL DEFAULT 4 COMMENT 'mine', f FLOAT, s VARCHAR(2))"
    )
    target.apply([row(1, "int16", "float", 2, 1, 0.5, "ab")])
    target.apply([row(2, "int64", "double", 5, 2**40, 0.123456789012, "abcde")])
    assert target.rows() == [(1, 1, 0.5, "ab"), (2, 2**40, 0.123456789012, "abcde")]
    assert "NOT NULL DEFAULT 4 COMMENT 'mine'" in target.query("SHOW CREATE TABLE items")[0][1].replace("'4'", "4")


def test_plain_json_column_of_whole_numbers_grows_for_a_fraction_in_every_order(target):
    rows = [{"id": 1, "at": 1, "price": 10}, {"id": 2, "at": 1, "price": 10.5}, {"id": 3, "at": 1, "price": None}]
    records = [{"topic": "items", "key": None, "value": json.dumps(row), "headers": {}} for row in rows]
    found = in_every_order(target, records, "id, price", format="json", key=["id"], order_by="at")
    assert found == {((1, 10), (2, Decimal("10.5")), (3, None))}


def test_incompatible_change_is_a_dead_letter_whose_sql_mends_it(target):
    records = [change("c", 1, {"id": 1, "v": 5}), change("c", 2, {"id": 2, "v": "five"})]
    for record in records:
        target.apply([record])
    (cause,) = target.causes()
    assert target.rows() == [(1, 5)]
    mend(target, cause)
    target.apply(records)
    assert target.rows() == [(1, "5"), (2, "five")]


def test_key_that_changes_its_kind_is_a_dead_letter(target):
    target.apply([change("d", 5, {"id": 1}, fields=[time_field("id", "Date")])])
    target.apply([change("c", 1, {"id": 86_400_000}, fields=[time_field("id", "Timestamp")])])
    assert (target.rows(), ["new `sink-table`" in cause for cause in target.causes()]) == ([], [True])


def test_refused_schema_changes_print_ddl_that_a_dba_can_run(target):
    def run_printed(records):
        before = {table: types_of(target, table) for table in target.tables()}
        script = refusal(target, records, sink=REFUSE).partition("\n")[2]
        assert {table: types_of(target, table) for table in target.tables()} == before
        for statement in script.removesuffix(";").split(";\n"):
            target.query(statement)
        target.apply(records, sink=REFUSE)

    run_printed([change("c", 1, {"id": 1, "n": 1}, fields=[field("n", "int16")])])
    run_printed([change("c", 2, {"id": 2, "n": 2**40, "more": "x"})])
    assert target.rows() == [(1, 1, None), (2, 2**40, "x")]


def test_truncates_converge_in_every_order(target):
    records = [upsert(1, 1, "old"), truncate(2), upsert(2, 3, "kept"), delete(1, 4)]
    assert in_every_order(target, records) == {((2, "kept"),)}
