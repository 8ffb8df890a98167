"""What `apply` and `sink-table` do with each kind of message and value."""

import json
import random
from datetime import date, datetime
from decimal import Decimal

import pytest

from lastword.errors import CannotRun
from tests.support import messages
from tests.support.corpus import records_of
from tests.support.events import ADD, BALANCES, deposit, event, events_route, outbox_balances

#: The same effect, in a form that goes statement by statement.
ADD_IN_STEPS = (
    "INSERT IGNORE INTO balances VALUES (:account_id, 0); -- opens the account; it's harmless again\n"
    "UPDATE balances SET balance = balance + :amount WHERE id = :account_id"
)
both_forms = pytest.mark.parametrize("apply", [ADD, ADD_IN_STEPS], ids=["one insert", "script"])


@both_forms
def test_outbox_capture_gives_exact_balances_also_when_replayed(target, apply):
    target.query(BALANCES.format("BIGINT"))
    for batch in (7, 1000):
        target.apply(records_of("pg-outbox"), route=events_route(apply, message_id="header:id"), batch=batch)
        assert target.rows("balances") == outbox_balances()
    counts = target.counts()
    assert (counts.applied, counts.dropped, counts.dead_letters) == (50, 80, 0)


@both_forms
def test_decimals_are_exact_as_numbers_exponents_and_strings(target, apply):
    target.query(BALANCES.format("DECIMAL(40,10)"))
    amounts = ["12345678901234567890.0123456789", "1E-10", '"0.1"', '"98765432109876543210.7"', "-0.30", "2e3"]
    target.apply([deposit(n, 1, amount) for n, amount in enumerate(amounts)], route=events_route(apply))
    assert target.rows("balances") == [(1, Decimal("111111111011111113100.5123456790"))]


@both_forms
@pytest.mark.parametrize(
    ("column", "amount"), [("BIGINT", "1.5"), ("BIGINT", '"1.5"'), ("DECIMAL(9,2)", "0.001"), ("DECIMAL(9,2)", "1e70")]
)
def test_a_number_that_would_be_rounded_is_a_dead_letter(target, apply, column, amount):
    target.query(BALANCES.format(column))
    target.apply([deposit(1, 1, 5), deposit(2, 1, amount), deposit(3, 1, "2.000")], route=events_route(apply))
    assert target.rows("balances") == [(1, 7)]
    assert ["field amount" in cause for cause in target.causes()] == [True]


@pytest.mark.parametrize(
    "apply",
    [
        "INSERT INTO balances VALUES (1, :amount)",
        "REPLACE `{}`.balances (balance, id) VALUES (:amount, 1)",
        "INSERT INTO balances (id, balance) VALUES (2, 0), (1, 0 - -:amount) ON DUPLICATE KEY UPDATE id = id",
        "INSERT INTO balances (id, balance) SELECT 1, :amount FROM DUAL WHERE :amount",
        "INSERT balances SET id = 1, balance = :amount",
        "INSERT INTO balances VALUES (1, 0); UPDATE {}.balances AS b SET b.balance = (b.balance) + :amount",
    ],
)
def test_no_plain_way_into_an_integer_column_rounds(target, apply):
    target.query(BALANCES.format("BIGINT"))
    target.apply([deposit(1, 1, "1.5"), deposit(2, 1, "7.0")], route=events_route(apply.format(target.database)))
    assert target.rows("balances")[0] == (1, 7)
    assert ["would be rounded" in cause for cause in target.causes()] == [True]


def test_a_warning_in_a_script_blames_its_own_event(target):
    target.query(BALANCES.format("DECIMAL(9,2)"))
    target.query("INSERT INTO balances VALUES (1, 0)")
    route = events_route("UPDATE balances SET balance = balance + :amount / 3")
    target.apply([deposit(n, 1, 1 if n == 4 else '"3"') for n in range(9)], route=route)
    assert target.rows("balances") == [(1, 8)]
    assert ["Data truncated for column 'balance'" in cause for cause in target.causes()] == [True]


@pytest.mark.parametrize("more", ["", "; DO 1"])
def test_text_stays_text(target, more):
    target.query("CREATE TABLE notes (n INT PRIMARY KEY, note TEXT, fixed TEXT)")
    texts = ["'); DROP TABLE notes; --", '"\\', "%s %d :n ?", "\0\f\x1a\n😀", "\\u0041", "", None]
    route = events_route(f"INSERT INTO notes (n, note, fixed) VALUES (:n, :note, ':n; 100% -- /*') # :not one\n{more}")
    target.apply([event(n, {"n": n, "note": text}) for n, text in enumerate(texts)], route=route)
    assert target.rows("notes") == [(n, text, ":n; 100% -- /*") for n, text in enumerate(texts)]


def test_parameters_reach_nested_fields_and_the_record(target):
    target.query("CREATE TABLE seen (id TEXT, k TEXT, kind TEXT, city TEXT, items JSON, at DATETIME(3), o INT)")
    route = events_route(
        "INSERT INTO seen (id, k, kind, city, items, at, o) "
        "VALUES (:__id, :__key, :__header.`ce-type`, :to.`the city`, :items, :at, :__offset)"
    )
    payload = {"to": {"the city": "Oslo"}, "items": ["a"], "at": "2027-01-31T10:30:00.125+01:00"}
    good = event("e1", payload, '{"schema":{"type":"string"},"payload":"k1"}')
    good["headers"]["ce-type"] = "Shipped"
    bad = [event("e2", payload | {"to": {}}), event("e3", payload | {"at": "2027-01-31T10:30:00.1255Z"})]
    target.apply([good, *bad, event(None, payload), event("e4", "[1]"), good | {"value": None}], route=route)
    at = datetime(2027, 1, 31, 9, 30, 0, 125000)
    assert target.rows("seen") == [("e1", "k1", "Shipped", "Oslo", '["a"]', at, 1)]
    wanted = ["no field to.the city", "would round", "no header id", "not a JSON object"]
    assert all(text in cause for text, cause in zip(wanted, target.causes(), strict=True))


def test_a_variable_does_not_carry_over_to_the_next_event(target):
    target.query("CREATE TABLE known (id INT PRIMARY KEY) SELECT 1 AS id")
    target.query("CREATE TABLE seen (n INT, found INT)")
    route = events_route("SELECT id INTO @found FROM known WHERE id = :n; INSERT INTO seen VALUES (:n, @found)")
    target.apply([event(n, {"n": n}) for n in (1, 2, 3)], route=route)
    assert target.rows("seen") == [(1, 1), (2, None), (3, None)]


@pytest.mark.parametrize(
    "update",
    [
        "ON DUPLICATE KEY UPDATE a = a + :x, b = :y",
        "ON DUPLICATE KEY UPDATE a = a - :x + b, b = b + :x",
        "ON DUPLICATE KEY UPDATE a = MOD(a * 3, 1000) + :x, b = a",
        ", (:k + 1, -:x, 1) ON DUPLICATE KEY UPDATE a = a + VALUES(a), b = a",
        ", (:k + 1, :y, 1) ON DUPLICATE KEY UPDATE a = a + :x",
        "ON DUPLICATE KEY UPDATE a = VALUES(b) - a, b = IF(:y > b, :y, b)",
    ],
)
@pytest.mark.parametrize("trigger", [False, True])
def test_one_insert_for_many_events_equals_one_for_each(target, update, trigger):
    rng = random.Random(1)
    records = [event(n, {"k": n % 5, "x": rng.randint(-9, 9), "y": rng.randint(0, 99)}) for n in range(200)]
    for table, more in (("together", ""), ("apart", "; DO 1")):
        target.query(f"CREATE TABLE {table} (k INT PRIMARY KEY, a BIGINT, b BIGINT)")
        if trigger:
            target.query(f"CREATE TRIGGER {table} BEFORE INSERT ON {table} FOR EACH ROW SET NEW.a = 0")
        apply = f"INSERT INTO {table} (k, a, b) VALUES (:k, :x, :y) {update}{more}"
        target.apply(records, route=events_route(apply, id_scope=table))
    assert target.rows("together") == target.rows("apart") != []


def test_events_check_foreign_keys_and_table_sync_beside_them_does_not(target):
    target.query("CREATE TABLE owners (id BIGINT PRIMARY KEY) SELECT 1 AS id")
    for table, column in (("balances", "balance"), ("account", "value")):
        target.query(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY REFERENCES owners (id), {column} BIGINT)")
        target.query(f"ALTER TABLE {table} ADD FOREIGN KEY (id) REFERENCES owners (id)")
    row = messages.upsert(9, 1, 3, topic="shop.public.account")
    target.apply([deposit(1, 1, 5), deposit(2, 2, 5), row], route=events_route(), batch=1)
    assert (target.rows("balances"), target.rows("account")) == ([(1, 5)], [(9, 3)])
    assert ["foreign key" in cause for cause in target.causes()] == [True]


def payment(op, lsn, number, amount, **options):
    cents = messages.field("amount", "bytes", "org.apache.kafka.connect.data.Decimal", parameters={"scale": "2"})
    fields = [cents, messages.field("day", "int32", "io.debezium.time.Date")]
    row = {"id": number, "account_id": 1, "amount": amount, "day": 1}
    return messages.change(op, lsn, row, fields=fields, **options)


@pytest.mark.parametrize("message_id", ["content", "field:id"])
def test_an_envelope_is_applied_once_although_sent_again_at_another_time(target, message_id):
    target.query(BALANCES.format("DECIMAL(9,2)"))
    again = {"ts_ms": 5, "ts_ns": 5, "source": {"sequence": '[null,"10"]'}}
    records = [payment("c", 10, 1, "BNI="), payment("c", 10, 1, "BNI=", **again), payment("d", 11, 1, "BNI=")]
    records += [payment("c", 12, 2, "BNI="), payment("r", 13, 3, "AQ=="), payment("r", 99, 3, "AQ==")]
    target.apply(records, route=events_route(topic=".*", message_id=message_id))
    assert (target.rows("balances"), target.causes()) == ([(1, Decimal("24.69"))], [])


def test_content_recognises_the_repeats_of_a_real_connector_restart(target):
    records = [record for record in records_of("pg-connector-restart") if record["value"]]
    envelopes = [json.loads(record["value"])["payload"] for record in records]
    changes = [json.dumps([e["source"]["lsn"], e["after"]]) for e in envelopes if e.get("op") and e.get("after")]
    topic = next(record["topic"] for record, e in zip(records, envelopes, strict=True) if e.get("after"))
    route = events_route(None, topic, sink_table="history", message_id="content")
    target.apply([record for record in records if record["topic"] == topic], route=route)
    assert len(target.rows("history")) == len(set(changes)) < len(changes)


def test_statements_that_look_at_the_operation_get_deletes(target):
    target.query(BALANCES.format("DECIMAL(9,2)"))
    target.query("INSERT INTO balances VALUES (1, 0)")
    apply = "UPDATE balances SET balance = balance + IFNULL(:after.amount, 0) - IFNULL(:before.amount, 0)"
    records = [payment("c", 1, 1, "BNI="), payment("c", 2, 2, "AQ=="), payment("d", 3, 1, "BNI=")]
    target.apply(records, route=events_route(apply, ".*", message_id="content"))
    assert target.rows("balances") == [(1, Decimal("0.01"))]


def test_base64_without_a_schema_is_not_taken_for_digits(target):
    target.query(BALANCES.format("DECIMAL(9,2)"))
    records = [payment("c", 1, 1, "1234", schemas=False)]
    target.apply(records, route=events_route(topic=".*", message_id="field:id"))
    assert ["base64" in cause for cause in target.causes()] == [True]
    target.apply(records, route=events_route(topic=".*", message_id="field:id", columns={"amount": "decimal(9,2)"}))
    assert target.rows("balances") == [(1, Decimal("-26588.24"))]


def test_equal_payloads_are_two_events_unless_the_id_is_content(target):
    target.query(BALANCES.format("BIGINT"))
    records = [deposit(1, 1, 5), deposit(2, 1, 5), event(3, {"amount": 5, "account_id": 1})]
    target.apply(records, route=events_route())
    target.apply(records, route=events_route(message_id="content", id_scope="second"))
    assert target.rows("balances") == [(1, 15 + 5)]


def test_sink_table_appends_each_event_once_and_grows_columns(target):
    route = events_route(None, sink_table="history")
    later = [event("x", '{"account_id": 1, "amount": 0.5, "fee": 0.10, "note": null, "tags": ["a"]}')]
    for records in (records_of("pg-outbox"), records_of("pg-outbox") + later):
        target.apply(records, route=route)
    sums = target.query("SELECT account_id, SUM(FLOOR(amount)) FROM history GROUP BY 1 ORDER BY 1")
    assert (sums, len(target.rows("history", "amount"))) == (outbox_balances(), 51)
    assert target.query("SELECT * FROM history WHERE fee") == [(0.5, 1, Decimal("0.10"), '["a"]')]


def test_sink_table_uses_an_existing_table_in_the_order_of_events(target):
    target.query("CREATE TABLE history (n INT AUTO_INCREMENT PRIMARY KEY, amount DECIMAL(5,2) NOT NULL, day DATE)")
    route = events_route(None, ".*", sink_table="history", message_id="field:id", include_columns=["amount", "day"])
    plain = [event(None, {"id": n, "amount": amount}) for n, amount in enumerate([3, 0.001, 1.25, None])]
    target.apply([*plain, event(None, {"id": 9}), payment("c", 1, 1, "BNI=")], route=route, batch=5)
    rows = target.query("SELECT amount, day FROM history ORDER BY n")
    assert rows == [(3, None), (Decimal("1.25"), None), (Decimal("12.34"), date(1970, 1, 2))]
    assert len(target.causes()) == 3


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        ("INSERT INTO missing VALUES (:a)", "statement 1 of `apply`.*missing' doesn't exist"),
        ("DO 1; UPDATE plain SET b = :a", "statement 2 of `apply`.*Unknown column 'b'"),
        ("INSERT INTO plain VALUE", "SQL syntax"),
        ("INSERT INTO plain VALUES (:a)", "ALTER TABLE `plain` ENGINE=InnoDB"),
        ("DELETE FROM {}.plain", "ALTER TABLE `plain` ENGINE=InnoDB"),
        ("TRUNCATE plain", "commit implicitly"),
    ],
)
def test_what_cannot_work_is_refused_before_any_event(target, apply, message):
    target.query("CREATE TABLE plain (a INT) ENGINE=MyISAM")
    with pytest.raises(CannotRun, match=message):
        target.apply([], route=events_route(apply.format(target.database)))
