"""Every order of short histories, one transaction for each record, against real MySQL."""

import json
from contextlib import closing
from itertools import permutations

import pytest

from lastword.config import load_pipeline
from tests.support.histories import play
from tests.support.target import Stages

HISTORIES = {
    "delete and re-insert": ["write", "write", "delete", "write"],
    "ends deleted": ["write", "touch", "write", "delete"],
    "unchanged TOAST column": ["write", "touch", "write", "touch", "touch"],
    "TOAST value from before a delete": ["write", "delete", "write", "touch"],
    "snapshot between changes": ["write", "touch", "snapshot", "touch"],
    "delete after a snapshot": ["write", "snapshot", "delete"],
    "truncate": ["write", "snapshot", "truncate", "write", "touch"],
    "ends truncated": ["write", "touch", "truncate"],
}


@pytest.mark.parametrize("keyed_state", [False, True], ids=["guard alone", "with keyed state"])
@pytest.mark.parametrize("steps", HISTORIES.values(), ids=HISTORIES)
def test_every_permutation_converges(target, steps, keyed_state):
    records, table = play([(step, 1) for step in steps])
    orders = list(permutations(records))
    # Each order is a shard of its own, with its own rows and its own truncates.
    route = {"source-topic": r"order\.(\d+)", "sink-table": "items", "shard-column": "shard", "shard-value": "${1}"}
    pipeline = load_pipeline(target.pipeline_file([], route=[route]))
    with closing(Stages(pipeline, bounded=not keyed_state)) as stages:
        for position in [*range(len(records)), 0]:
            stages.feed([order[position] | {"topic": f"order.{n}"} for n, order in enumerate(orders)])
    stored = target.rows(columns="CAST(shard AS UNSIGNED), id, value, big")
    assert stored == [(n, *row) for n in range(len(orders)) for row in table]
    assert target.causes() == []


def test_a_row_never_goes_back_while_stale_changes_arrive(target):
    records, _ = play([("write", 1)] * 6)
    seen = []
    for position in (3, 0, 4, 2, 5, 1, 3):
        target.apply([records[position]])
        seen += target.rows(columns="value")
    values = [json.loads(records[n]["value"])["payload"]["after"]["value"] for n in (3, 3, 4, 4, 5, 5, 5)]
    assert seen == [(value,) for value in values]
