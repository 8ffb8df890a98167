"""What a route can ask for, in every order of arrival."""

from tests.support.messages import START_US, change, delete, truncate, upsert
from tests.support.tables import in_every_order, mend, refusal, route, time_field, types_of

SHARDED = {"source_topic": r"(o\d+)\.db(\d)\.items", "shard_column": "shard", "shard_value": "${2}"}


def test_columns_are_renamed_included_and_excluded(target):
    row = {"id": 1, "name": "a", "secret": "s"}
    routes = [
        *route(
            source_topic=r"shop\.(a)",
            sink_table="t_${1}",
            exclude_columns=["secret"],
            rename_columns={"id": "n", "name": "title"},
        ),
        *route(include_columns=["name"]),
    ]
    target.apply([change("c", 1, row, topic=topic) for topic in ("shop.a", "shop.b")], route=routes)
    assert (list(types_of(target, "t_a")), list(types_of(target, "b"))) == (["n", "title"], ["id", "name"])
    assert target.rows("t_a") == target.rows("b") == [(1, "a")]
    target.apply([change("d", 2, row, topic="shop.a")], route=routes)
    assert target.rows("t_a") == []


def test_excluded_key_column_is_refused_not_copied(target):
    assert "part of its key" in refusal(target, [upsert(1, 1)], route=route(exclude_columns=["id"]))


def test_columns_that_meet_are_refused(target):
    assert "same name" in refusal(target, [upsert(1, 1)], route=route(soft_delete="Value"))
    assert "lastword's own" in refusal(target, [upsert(1, 1)], route=route(soft_delete="_lastword_version"))


def test_key_override_follows_a_change_of_that_key_in_every_order(target):
    first, second = {"id": 1, "value": "a"}, {"id": 1, "value": "b"}
    records = [
        change("c", 1, first),
        change("u", 2, second, before=first),
        upsert(2, 3, "c"),
        change("d", 4, {"id": 2, "value": "c"}),
    ]
    assert in_every_order(target, records, "id, value", key=["value"]) == {((1, "b"),)}


def test_soft_delete_keeps_the_last_values_in_every_order(target):
    records = [upsert(1, 1, "first"), upsert(1, 2, "last"), delete(1, 3), delete(2, 4)]
    assert in_every_order(target, records, soft_delete="gone") == {((1, "last", 1),)}


def test_soft_delete_with_a_truncate_and_a_return_in_every_order(target):
    records = [upsert(1, 1, "one"), upsert(2, 2, "two"), truncate(3), upsert(2, 4, "back")]
    assert in_every_order(target, records, soft_delete="gone") == {((1, "one", 1), (2, "back", 0))}


def test_soft_delete_marks_a_row_that_was_there_before(target):
    target.query("CREATE TABLE items (id BIGINT PRIMARY KEY, value TEXT NOT NULL, at DATETIME)")
    target.query("INSERT INTO items (id, value) VALUES (1, 'mine'), (2, 'too')")
    assert "TRUE or FALSE" in refusal(target, [upsert(3, 1)], route=route(soft_delete="at"))
    target.apply([delete(1, 1)], route=route(soft_delete="gone"))
    assert target.rows(columns="id, value, gone") == [(1, "mine", 1), (2, "too", 0)]


def test_truncate_before_any_row_marks_an_existing_tables_rows(target):
    target.query("CREATE TABLE items (id BIGINT PRIMARY KEY, value TEXT)")
    target.query("INSERT INTO items VALUES (1, 'mine')")
    target.apply([truncate(1), upsert(2, 2)], batch=1, route=route(soft_delete="gone"))
    assert target.rows() == [(1, "mine", 1), (2, "", 0)]


def test_one_shards_truncate_and_log_leave_the_others_alone_in_every_order(target):
    # The second shard's positions are lower and its times later, which in one log would be a failover.
    records = [
        upsert(1, 500, "old", topic="db1.items"),
        truncate(600, topic="db1.items"),
        upsert(2, 700, "new", topic="db1.items"),
        upsert(1, 5, "other", topic="db2.items", at=100),
    ]
    assert in_every_order(target, records, **SHARDED) == {(("1", 2, "new"), ("2", 1, "other"))}
    assert target.causes() == []


def test_shards_with_different_columns_converge_in_every_order(target):
    records = [
        change("c", 1, {"id": 1, "value": "a", "more": 5}, topic="db1.items"),
        upsert(1, 1, "b", topic="db2.items"),
        delete(1, 2, topic="db3.items"),
    ]
    assert in_every_order(target, records, "shard, id, value, more", **SHARDED) == {
        (("1", 1, "a", 5), ("2", 1, "b", None))
    }


def test_existing_table_without_the_shard_column_is_mended(target):
    target.query("CREATE TABLE items (id BIGINT AUTO_INCREMENT PRIMARY KEY, value TEXT)")
    records, routes = [upsert(1, 1, topic=topic) for topic in "ab"], route(sink_table="items", shard_column="shard")
    mend(target, refusal(target, records, route=routes))
    target.apply(records, route=routes)
    assert target.rows(columns="shard, id") == [("a", 1), ("b", 1)]


def test_topics_meet_in_one_table_only_by_a_route_and_then_refuse_truncates(target):
    records = [upsert(1, 1, topic="a.items"), upsert(2, 1, topic="b.items")]
    assert "would both go to table items" in refusal(target, records)
    target.apply([*records, truncate(2, topic="a.items")], route=route(sink_table="items"))
    assert target.rows(columns="id") == [(1,), (2,)]
    assert ["shard-column" in cause for cause in target.causes()] == [True]


def test_order_by_decides_before_the_log_in_every_order(target):
    def row(op, lsn, key, value, seconds):
        columns = {"id": key, "value": value, "at": START_US + seconds * 10**6}
        return change(op, lsn, columns, fields=[time_field("at", "MicroTimestamp")], at=lsn)

    records = [
        row("u", 1, 1, "latest", 9),
        row("u", 2, 1, "earlier", 3),
        row("c", 3, 2, "deleted", 3),
        row("d", 4, 2, "", 0),
    ]
    assert in_every_order(target, records, "id, value", order_by="at") == {((1, "latest"),)}
