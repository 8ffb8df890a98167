"""What `--explain` says. It asks no server, so none of those named here exists."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PATIENCE_SECONDS

pytestmark = pytest.mark.flink

KEY = "PRIMARY KEY (id) NOT ENFORCED"
SOURCE = "'connector' = 'lastword-changelog', 'path' = 'absent.jsonl'"
SINK = "'hostname' = '127.0.0.1', 'port' = '1', 'username' = 'u', 'database' = 'd', 'table-name' = 't'"
JDBC = "'connector' = 'jdbc', 'url' = 'jdbc:mysql://127.0.0.1:1/d', 'table-name' = 'j'"
CSV = "'connector' = 'filesystem', 'path' = 'f', 'format' = 'csv'"
TABLES = f"""CREATE TABLE s (id INT, n INT, {KEY}) WITH ({SOURCE});
CREATE TABLE g (id INT, n BIGINT, {KEY}) WITH ('connector' = 'lastword-mysql', {SINK});
"""
#: Each script follows the two lines of TABLES.
CASES = {
    "copy": ("CREATE VIEW v AS SELECT * FROM s; INSERT INTO g SELECT id, n + 1 FROM v", r"GuardedSink\(g\), computed"),
    "join": ("INSERT INTO g SELECT a.id, b.n FROM s a JOIN s b ON a.n = b.id", "line 3: .*has a join.*'jdbc'"),
    "aggregate": ("INSERT INTO g SELECT n, COUNT(*) FROM s GROUP BY n", "line 3: .*has an aggregate.*'jdbc'"),
    "subquery": ("INSERT INTO g SELECT * FROM s WHERE n IN (SELECT id FROM s)", "has a subquery"),
    "other_key": ("INSERT INTO g SELECT id + 1, n FROM s", r"must be the key of s \(id\)"),
    "by_the_clock": ("INSERT INTO g SELECT * FROM s WHERE n < YEAR(CURRENT_DATE)", "depends on the time"),
    "wrong_type": ("INSERT INTO g SELECT id, 'x' FROM s", "column n of table g is BIGINT"),
    "syntax": ("SELECT id,\n\tFROM FROM s", r"syntax\.sql, line 4: .*near the keyword .FROM"),
    "column": ("-- ;\nSELECT id,\n  nope FROM s", r"column\.sql, line 5: Column 'nope' not found"),
    "open_quote": ("SELECT 1;\nSELECT 'x FROM s", "line 4: "),
    "variable": ("SELECT\n'${LASTWORD_UNSET}'", "line 4: the environment variable LASTWORD_UNSET is not set"),
    "secret": ("CREATE TABLE t (a INT) WITH ('a' = 'b') '${SECRET}'", "line 3: Encountered a string"),
    "no_key": (f"CREATE TABLE t (id INT) WITH ({SOURCE})", "line 3: table t needs a key"),
    "option": (f"CREATE TABLE t (id INT, {KEY}) WITH ({SOURCE}, 'topics' = 'x')", "Did you mean 'topic'"),
    "open_set": ("BEGIN STATEMENT SET;\nINSERT INTO g SELECT * FROM s;", "line 3: this statement set has no END"),
    "append_only": (
        f"CREATE TABLE f (id INT) WITH ({CSV});\nINSERT INTO f SELECT id FROM s",
        "line 4: .*doesn't support consuming update",
    ),
    "filter_retracts": (
        f"CREATE TABLE j (id INT, n INT, {KEY}) WITH ({JDBC}); INSERT INTO j SELECT * FROM s WHERE n > 0",
        r"(?s)^(?!.*DropUpdateBefore).*Sink\(",
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    for name, (script, _) in CASES.items():
        (folder / f"{name}.sql").write_text(TABLES + script)
    command = [sys.executable, Path(__file__).with_name("explain_each.py"), *folder.iterdir()]
    variables = os.environ | {"SECRET": "hunter2's"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, env=variables, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_the_message_gives_the_place_and_the_cause(outcomes, name):
    assert re.search(CASES[name][1], outcomes[name]), outcomes[name]
    assert "\tat " not in outcomes[name] and "hunter2" not in outcomes[name]
