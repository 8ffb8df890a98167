"""Runs the job on embedded Flink until it ends, fails or is asked to stop."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from lastword.config import KafkaSource, Pipeline
from lastword.config.variables import Secret
from lastword.engine.embedded import EmbeddedFlink, root_cause
from lastword.engine.state_folder import StateFolder
from lastword.errors import CannotRun
from lastword.job.preflight import Survey, preflight
from lastword.job.spec import JobSpec, plain_cause

#: A live job gives up after this many failures in a row, each within `_HEALTHY_SECONDS` of its start.
MAX_RESTARTS = 8
_HEALTHY_SECONDS = 120
_STOP_SECONDS = 120
_POLL_SECONDS = 0.03

Say = Callable[[str], None]


class JobFailed(CannotRun):
    """For a reason that is not ours, and may pass."""


def jar_groups(pipeline: Pipeline) -> list[str]:
    return ["flink-kafka"] if isinstance(pipeline.source, KafkaSource) else []


def run_bounded(pipeline: Pipeline, job: str, overrides: Mapping[str, str], say: Say, tick: Callable[[], None]) -> None:
    """Calls `tick` often while the job runs."""
    spec = JobSpec(_without_literal_secrets(pipeline), job, bounded=True)
    # A checkpoint would make the job write what it holds, and reading everything first writes each key once.
    settings = {"execution.checkpointing.interval": "0", **overrides}
    with EmbeddedFlink(settings, jar_groups(pipeline)) as flink:
        client = _submit(flink, spec, preflight(pipeline), {})
        _wait(flink, client, tick, threading.Event())
        if not flink.archive.exists:
            say("Saving a start-up cache. This happens once.")
            flink.archive.save()


def run_live(
    pipeline: Pipeline,
    state: StateFolder,
    overrides: Mapping[str, str],
    say: Say,
    tick: Callable[[], None],
    stop: threading.Event,
) -> None:
    """Returns once `stop` is set and the job's position is saved."""
    spec = JobSpec(_without_literal_secrets(pipeline), pipeline.job.name, bounded=False)
    settings = {"execution.checkpointing.dir": state.checkpoints.as_uri(), **overrides}
    with state, EmbeddedFlink(settings, jar_groups(pipeline), state.path / "flink.log") as flink:
        survey, failures = preflight(pipeline), 0
        while not stop.is_set():
            if reason := state.reconcile(pipeline, survey.topics):
                say(f"Reading every topic from its beginning, because {reason}.")
            resume = state.newest()
            client = _submit(flink, spec, survey, {"execution.state-recovery.path": resume.as_uri()} if resume else {})
            say(f"{'Resumed' if resume else 'Started'} {pipeline.job.name}. Ctrl-C stops it.")
            started = time.monotonic()
            try:
                _wait(flink, client, tick, stop)
                _stop(client, state, say)
                return
            except JobFailed as failure:
                failures = failures + 1 if time.monotonic() - started < _HEALTHY_SECONDS else 1
                if failures > MAX_RESTARTS or flink.jvm.popen.poll() is not None:
                    raise
                say(f"Restarting: {failure}")
                stop.wait(2**failures / 2)
            try:
                survey = preflight(pipeline)
            except CannotRun as still_away:
                say(str(still_away))


def _submit(flink: EmbeddedFlink, spec: JobSpec, survey: Survey, settings: dict[str, str]) -> Any:
    try:
        env = flink.environment(settings)
        from lastword.job.graph import build_job

        build_job(env, spec, survey)
        return env.execute_async(f"lastword {spec.pipeline.job.name}")
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f"Flink did not start the job: {root_cause(str(error))}. Check any -D settings.") from error


def _wait(flink: EmbeddedFlink, client: Any, tick: Callable[[], None], stop: threading.Event) -> None:
    failure: list[str] = []

    def finish() -> None:
        try:
            client.get_job_execution_result().result()
        except Exception as error:
            failure.append(str(error))

    waiter = threading.Thread(target=finish, daemon=True)
    waiter.start()
    while waiter.is_alive() and not stop.is_set():
        waiter.join(_POLL_SECONDS)
        tick()
    if failure:
        raise explain_failure(failure[0]) from RuntimeError(failure[0])


def explain_failure(flink_error: str) -> CannotRun:
    if cause := plain_cause(flink_error):
        return CannotRun(cause)
    if "OffsetOutOfRangeException" in flink_error:
        return CannotRun(
            "Kafka no longer has the records that the job must read next: retention deleted them, or the topic was "
            f"made anew ({root_cause(flink_error)}). Snapshot the source again to make up for them, then start with "
            "--from-beginning."
        )
    return JobFailed(f"the job failed: {root_cause(flink_error)}")


def _stop(client: Any, state: StateFolder, say: Say) -> None:
    from pyflink.java_gateway import get_gateway

    jvm = get_gateway().jvm
    try:
        canonical = jvm.org.apache.flink.core.execution.SavepointFormatType.CANONICAL
        saving = client._j_job_client.stopWithSavepoint(False, state.savepoints.as_uri(), canonical)
        saving.get(_STOP_SECONDS, jvm.java.util.concurrent.TimeUnit.SECONDS)
    except Exception as error:
        if cause := plain_cause(str(error)):
            raise CannotRun(cause) from None
        say("Stopped without saving the position. The next run reads again from the last checkpoint, losing nothing.")
    else:
        say("Stopped. The next run resumes from here.")


def _without_literal_secrets(pipeline: Pipeline) -> Pipeline:
    """Embedded workers inherit our environment, which unlike the job graph is never written to disk."""

    def hidden(secret: Secret) -> Secret:
        name = f"LASTWORD_SECRET_{secrets.token_hex(4)}"
        os.environ[name] = secret.reveal()
        return Secret(f"${{{name}}}")

    replace, source = msgspec.structs.replace, pipeline.source
    if isinstance(source, KafkaSource):
        source = replace(source, properties={name: hidden(value) for name, value in source.properties.items()})
    return replace(pipeline, source=source, sink=replace(pipeline.sink, password=hidden(pipeline.sink.password)))
