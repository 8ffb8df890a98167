"""Bounded scripts through the command. Flink starts once for each test, so each asserts much."""

import json

from tests.support import messages
from tests.support.commands import Running, create_topic, lastword, produce
from tests.support.corpus import differences, expected_of, in_order, records_of

GUARDED = """'connector' = 'lastword-mysql', 'hostname' = '${MYSQL_HOST}', 'port' = '${MYSQL_PORT}',
    'username' = '${MYSQL_USER}', 'database' = '${MYSQL_DATABASE}'"""
JDBC = "'connector' = 'jdbc', 'url' = 'jdbc:mysql://${MYSQL_HOST}:${MYSQL_PORT}/${MYSQL_DATABASE}?user=${MYSQL_USER}'"


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def run_sql(folder, text, variables, *options):
    (folder / "job.sql").write_text(text)
    return lastword("sql", folder / "job.sql", "-D", "parallelism.default=1", *options, env=variables)


def test_printed_ddl_carries_every_type_through_a_query(target, variables, tmp_path):
    records = records_of("pg-types") + records_of("pg-toast")
    file = write_records(tmp_path / "records.jsonl", in_order(records, "shuffled"))
    printed = lastword("ddl", "--path", file, "--sink")
    assert "`c_numeric_10_2` DECIMAL(10, 2)" in printed.stdout and "`c_int_array` ARRAY<INT>" in printed.stdout
    # The filter keeps every row, and keeps the sink from taking the query for a copy.
    inserts = [
        f"INSERT INTO {table}_copy SELECT * FROM {table} WHERE {column} <> -77;"
        for table, column in (("all_types", "id"), ("typed_keys", "n"), ("documents", "id"))
    ]
    done = run_sql(tmp_path, f"{printed.stdout} EXECUTE STATEMENT SET BEGIN {' '.join(inserts)} END;", variables)
    assert done.returncode == 0 and "Started" not in done.stderr, done.stderr
    # Flink has no type for these, so they are text.
    as_text = ("c_numeric", "c_time", "c_time_3", "c_varbit")
    assert differences(target, "pg-types", skip=as_text) + differences(target, "pg-toast") == []
    assert target.query("SELECT c_numeric, c_time FROM all_types WHERE id = 1") == [
        ("3.14159265358979323846", "12:34:56.789012")
    ]


def test_a_session_of_views_queries_functions_and_a_stock_job(kafka, target, variables, tmp_path):
    topic = f"{target.database}.items"
    create_topic(kafka, topic)
    history = [
        messages.change("c", 1, {"id": 1, "value": "old"}),
        messages.change("c", 2, {"id": 2, "value": "b"}),
        messages.upsert(1, 3, "it's", before={"id": 1, "value": "old"}),
    ]
    produce(kafka, [record | {"topic": topic} for record in history])
    write_records(tmp_path / "truncated.jsonl", in_order(records_of("pg-truncate"), "shuffled"))
    write_records(tmp_path / "broken.jsonl", [*history[::-1], history[0] | {"value": "{"}])
    (tmp_path / "own.py").write_text(
        "from pyflink.table.udf import udf\ntwice = udf(lambda n: 2 * n, result_type='BIGINT')\n"
    )
    target.query("CREATE TABLE stock (id BIGINT PRIMARY KEY, value TEXT)")
    script = f"""
        -- A comment's ; and ${{UNSET}} mean nothing.
        SET 'table.local-time-zone' = 'Asia/Shanghai';
        CREATE TEMPORARY FUNCTION twice AS 'own.twice' LANGUAGE PYTHON;
        CREATE TEMPORARY FUNCTION as_date AS 'udfs.debezium.date' LANGUAGE PYTHON;
        CREATE TABLE changes (id BIGINT, `value` STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
            'connector' = 'kafka', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{kafka.bootstrap_servers}',
            'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
            'format' = 'debezium-json', 'debezium-json.schema-include' = 'true');
        CREATE TABLE stock WITH ({JDBC}, 'table-name' = 'stock') LIKE changes (EXCLUDING OPTIONS);
        CREATE TABLE renamed WITH ('connector' = 'lastword-changelog') LIKE changes;
        CREATE TABLE guarded WITH ({GUARDED}, 'table-name' = 'guarded') LIKE changes (EXCLUDING OPTIONS);
        BEGIN STATEMENT SET;
        INSERT INTO stock SELECT * FROM changes;
        INSERT INTO guarded SELECT * FROM renamed;
        END;
        CREATE TEMPORARY TABLE accounts (id INT, balance INT, PRIMARY KEY (id) NOT ENFORCED) WITH (
            'connector' = 'lastword-changelog', 'path' = 'truncated.jsonl', 'topic' = 'shop.public.accounts');
        CREATE TABLE items (
            id BIGINT, at_time TIMESTAMP_LTZ(3) METADATA FROM 'source.timestamp', `value` STRING, next_id AS id + 1,
            PRIMARY KEY (id) NOT ENFORCED
        ) WITH ('connector' = 'lastword-changelog', 'path' = 'broken.jsonl', 'dead-letters.path' = 'letters');
        CREATE VIEW totals AS SELECT COUNT(*) AS n, SUM(balance) AS balance FROM accounts;
        SELECT twice(id) AS id, next_id, at_time, `value` = '${{QUOTED}}' AS is_quoted, '😀;' AS sign,
            as_date(NULLIF(CAST(id AS INT), 2)) AS on_day, n, balance
        FROM items, totals ORDER BY 1 DESC
    """
    done = run_sql(tmp_path, script, variables | {"QUOTED": "it's"}, "--json", "--python", tmp_path / "own.py")
    assert done.returncode == 1 and "1 record" in done.stderr, done.stderr
    assert target.rows("stock") == target.rows("guarded") == [(1, "it's"), (2, "b")]
    accounts = expected_of("pg-truncate")["accounts"]["rows"]
    totals = {"n": str(len(accounts)), "balance": str(sum(row["balance"] for row in accounts)), "sign": "😀;"}
    assert json.loads(done.stdout) == [
        {"id": "4", "next_id": "3", "at_time": "2027-01-15 16:00:00.002", "is_quoted": "FALSE", "on_day": None}
        | totals,
        {"id": "2", "next_id": "2", "at_time": "2027-01-15 16:00:00.003", "is_quoted": "TRUE", "on_day": "1970-01-02"}
        | totals,
    ]
    (letter,) = (tmp_path / "letters").iterdir()
    assert json.loads(letter.read_text())["value"] == "{"


def test_a_query_that_ends_prints_a_table_and_a_live_one_prints_changes(kafka, target, tmp_path):
    topic = f"{target.database}.items"
    create_topic(kafka, topic)
    produce(kafka, [messages.upsert(1, 5, "first", topic=topic)])
    (tmp_path / "job.sql").write_text(f"""
        SELECT * FROM (VALUES (10, 'a'), (9, CAST(NULL AS STRING))) AS t(n, letter);
        CREATE TABLE items (id BIGINT, `value` STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
            'connector' = 'lastword-changelog', 'topic' = '{topic}',
            'properties.bootstrap.servers' = '{kafka.bootstrap_servers}');
        SELECT `value` FROM items;
    """)
    with Running("sql", tmp_path / "job.sql", "-D", "parallelism.default=1") as running:
        running.until(lambda: "first" in running.output())
        produce(kafka, [messages.upsert(1, 3, "stale", topic=topic), messages.upsert(1, 7, "second", topic=topic)])
        running.until(lambda: "second" in running.output())
        lines = [" ".join(line.split()) for line in running.output().splitlines() if line.startswith("|")]
    assert lines[:3] == ["| n | letter |", "| 9 | NULL |", "| 10 | a |"]
    assert lines[3:] == ["| op | value |", "| +I | first |", "| -U | first |", "| +U | second |"]
