"""Submits the job to embedded Flink, waits for it, and explains its failure."""

import os
import secrets
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from lastword.config import KafkaSource, Pipeline
from lastword.config.variables import Secret
from lastword.engine.embedded import EmbeddedFlink, root_cause
from lastword.errors import CannotRun
from lastword.job.preflight import Survey
from lastword.job.spec import JobSpec, plain_cause

_POLL_SECONDS = 0.03

Say = Callable[[str], None]


class JobFailed(CannotRun):
    """For a reason that is not ours, and may pass."""


def jar_groups(pipeline: Pipeline) -> list[str]:
    return ["flink-kafka"] if isinstance(pipeline.source, KafkaSource) else []


def submit(flink: EmbeddedFlink, spec: JobSpec, survey: Survey, settings: dict[str, str]) -> Any:
    try:
        env = flink.environment(settings)
        from lastword.job.graph import build_job

        build_job(env, spec, survey)
        return env.execute_async(f"lastword {spec.pipeline.job.name}")
    except CannotRun:
        raise
    except Exception as error:
        raise CannotRun(f"Flink did not start the job: {root_cause(str(error))}. Check any -D settings.") from error


def wait(flink: EmbeddedFlink, client: Any, tick: Callable[[], None], stop: threading.Event) -> None:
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


def without_literal_secrets(pipeline: Pipeline) -> Pipeline:
    """Embedded workers inherit our environment, which unlike the job graph is never written to disk."""

    def hidden(secret: Secret) -> Secret:
        name = f"LASTWORD_SECRET_{secrets.token_hex(4)}"
        os.environ[name] = secret.reveal()
        return Secret(f"${{{name}}}")

    replace, source = msgspec.structs.replace, pipeline.source
    if isinstance(source, KafkaSource):
        source = replace(source, properties={name: hidden(value) for name, value in source.properties.items()})
    return replace(pipeline, source=source, sink=replace(pipeline.sink, password=hidden(pipeline.sink.password)))
