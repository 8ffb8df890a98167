"""A job's counters, for people and for programs."""

import time

import msgspec
import pymysql

from lastword.cli.options import say
from lastword.config import Pipeline
from lastword.target.progress import Counts, read_notices, read_progress
from lastword.target.session import Session


def summary(counts: Counts) -> str:
    return f"{counts.applied:,} applied, {counts.dropped:,} repeated or stale, {counts.dead_letters:,} dead letters"


def print_counts(by_table: dict[str, Counts], as_json: bool) -> None:
    by_table = {table: counts for table, counts in by_table.items() if table}
    total = sum(by_table.values(), Counts())
    if as_json:
        print(msgspec.json.encode({"tables": by_table, "total": total}).decode())
        return
    for table, counts in by_table.items():
        print(f"{table}: {summary(counts)}")
    if len(by_table) != 1:
        print(f"In all: {summary(total)}")
    if total.dead_letters:
        print("The dead letters, with their causes, are in the table _lastword_dead_letters.")


class StatusLine:
    """Call it as often as you like: every few seconds it says what is new."""

    def __init__(self, pipeline: Pipeline, job: str, seconds: float = 5) -> None:
        self._session = Session(pipeline.sink, reply_seconds=2)
        self._pipeline, self._job, self._seconds = pipeline.job.name, job, seconds
        self._due = time.monotonic() + seconds
        self._said = {summary(Counts())}

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        try:
            counted = summary(sum(read_progress(self._session, self._job).values(), Counts()))
            lines = {counted, *read_notices(self._session, self._pipeline).values()}
        except pymysql.Error:
            lines = {"MySQL does not answer. The job waits for it."}
        self._session.close()
        for line in sorted(lines - self._said):
            say(line)
        self._said, self._due = lines, time.monotonic() + self._seconds
