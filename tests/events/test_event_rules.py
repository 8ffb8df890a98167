"""What a route may say, judged without a server."""

from datetime import timedelta

import pytest

from lastword.config import Route
from lastword.errors import CannotRun
from lastword.events.rules import rules_of


def rules(apply="DO 1", **keys):
    return rules_of(Route(source_topic="t", mode="events", apply=[apply] if apply else [], **keys))


@pytest.mark.parametrize(
    "statement",
    [
        *("CREATE TABLE t (a INT)", "alter table t add b INT", "DROP TABLE t", "TRUNCATE t", "RENAME TABLE a TO b"),
        *("COMMIT", "BEGIN", "START TRANSACTION", "ROLLBACK", "LOCK TABLES t WRITE", "ANALYZE TABLE t", "FLUSH LOGS"),
        *("SET autocommit = 1", "SET @a = 1, @@autocommit = 1", "SET PASSWORD = 'x'", "CALL p(:a)", "EXECUTE s"),
        *("/* INSERT */ COMMIT", "-- INSERT\nCOMMIT", "DO ';'; COMMIT", r"DO '\''; COMMIT", "DO 1--1; COMMIT"),
    ],
)
def test_a_statement_that_can_commit_is_refused(statement):
    with pytest.raises(CannotRun, match=r"the route for t: statement \d of `apply` is refused: .*commit implicitly"):
        rules(statement)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"apply": "DO 1 /*!; COMMIT */"}, "hides SQL"),
        ({"apply": "DO 'a"}, "not closed"),
        ({"apply": "DO ?"}, ":name"),
        ({"apply": "SELECT 1 INTO OUTFILE 'f'"}, "not written as part of the transaction"),
        ({"apply": "; -- nothing"}, "no statement"),
        ({"apply": None}, "either `apply`"),
        ({"sink_table": "t"}, "either `apply`"),
        ({"message_id": "id"}, "header:NAME, field:NAME or content"),
        ({"id_retention": "7"}, "such as 90m"),
        ({"id_retention": "5ms"}, "such as 90m"),
        ({"id_retention": "0d"}, "such as 90m"),
        ({"order_by": "at"}, "`order-by` has no meaning"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(CannotRun, match=message):
        rules(**keys)


def test_only_parameters_outside_strings_and_comments_count():
    found = rules("SET @a := :x, @b = ':y; COMMIT' /* :z */; UPDATE `c;:d` SET e = :f.`g h` # :i")
    assert (len(found.statements), found.paths) == (2, {("x",), ("f", "g h")})


def test_a_statement_cut_anywhere_is_left_for_mysql_to_refuse():
    text = "INSERT INTO d . t ( a , b ) VALUES ( :a , :b ) , ( 1 , 2 ) ON DUPLICATE KEY UPDATE a = a + :a"
    whole = text.split()
    for end in range(1, len(whole)):
        assert len(rules(" ".join(whole[:end])).statements) == 1


def test_defaults_keep_header_ids_for_ever():
    assert (rules().message_id, rules().retention) == ("header:id", None)
    spans = [rules(id_retention=text).retention for text in ("36h", "2 days", "1s")]
    assert spans == [timedelta(hours=36), timedelta(days=2), timedelta(seconds=1)]
