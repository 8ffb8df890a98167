"""Where a live job keeps its checkpoints, and whether the newest may be resumed."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Self

import msgspec

from lastword.config import Pipeline, Router
from lastword.errors import CannotRun
from lastword.target.catalog import describe
from lastword.target.progress import Counts, read_progress, record_progress
from lastword.target.session import Session

#: For each topic, its identity and the table that it fed.
Origins = dict[str, tuple[str, str]]


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.checkpoints, self.savepoints = self.path / "checkpoints", self.path / "savepoints"
        self._origins = self.path / "topics.json"

    def __enter__(self) -> Self:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / "lock").open("w")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRun(
                f"another job is using {self.path}. Stop it, or give this one its own --state-dir."
            ) from None
        except OSError as error:
            raise CannotRun(f"cannot keep state in {self.path}: {error.strerror}. Choose a --state-dir.") from None
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.close()

    def newest(self) -> Path | None:
        found = [*self.checkpoints.glob("*/chk-*/_metadata"), *self.savepoints.glob("*/_metadata")]
        return max(found, key=lambda file: file.stat().st_mtime_ns).parent if found else None

    def discard(self, keep: Path | None = None) -> None:
        for folder in (*self.checkpoints.glob("*"), *self.savepoints.glob("*")):
            if not (keep and keep.is_relative_to(folder)):
                shutil.rmtree(folder)

    def note_job(self, jobmanager: str, job: str) -> None:
        """For `status`. The note outlives the job, and the address may then be dead or another's."""
        _write(self.path / "job.json", {"rest": jobmanager, "job": job})

    def resume_point(
        self, pipeline: Pipeline, topics: dict[str, str], say: Callable[[str], None], chosen: str | None = None
    ) -> str | None:
        """The URI to restore from: the `chosen` one, or else the newest that is safe."""
        if chosen:
            self._note_origins(_origins_of(pipeline, topics))
            return chosen
        if reason := self.reconcile(pipeline, topics):
            say(f"Reading every topic from its beginning, because {reason}.")
        newest = self.newest()
        return newest.as_uri() if newest else None

    def reconcile(self, pipeline: Pipeline, topics: dict[str, str]) -> str | None:
        """Discards state whose offsets would skip records that the target lacks, and says why.

        Starting from the beginning is always safe: the guard drops what the target has.
        """
        before, now = self._noted_origins(), _origins_of(pipeline, topics)
        with Session(pipeline.sink) as session:
            reason = _why_not_resume(session, pipeline, before, now) if self.newest() else None
            self.discard(keep=None if reason else self.newest())
            record_progress(session, pipeline.job.name, "", 0, Counts())
            session.commit()
        self._note_origins(now)
        return reason

    def _noted_origins(self) -> Origins:
        return msgspec.json.decode(self._origins.read_bytes(), type=Origins) if self._origins.exists() else {}

    def _note_origins(self, now: Origins) -> None:
        _write(self._origins, self._noted_origins() | now)


def _write(path: Path, value: object) -> None:
    written = path.with_suffix(".new")
    written.write_bytes(msgspec.json.encode(value))
    written.replace(path)


def _origins_of(pipeline: Pipeline, topics: dict[str, str]) -> Origins:
    router = Router(pipeline)
    return {topic: (identity, router.destination(topic).table) for topic, identity in topics.items()}


def _why_not_resume(session: Session, pipeline: Pipeline, before: Origins, now: Origins) -> str | None:
    for topic in now.keys() & before.keys():
        if now[topic] != before[topic]:
            return f"topic {topic} " + ("was made anew" if now[topic][0] != before[topic][0] else "has another table")
    progress = read_progress(session, pipeline.job.name)
    if not progress:
        return f"database {pipeline.sink.database} has not seen this job"
    fed = {table for _, table in now.values()}
    for table, counts in progress.items():
        if table in fed and counts.applied and describe(session, table) is None:
            return f"table {table} is gone"
    return None
