"""Runs a job that ends by itself."""

import threading
from collections.abc import Callable, Mapping

from lastword.config import Pipeline
from lastword.engine.embedded import EmbeddedFlink
from lastword.engine.runner import Say, jar_groups, submit, wait, without_literal_secrets
from lastword.job.preflight import preflight
from lastword.job.spec import JobSpec


def run_bounded(pipeline: Pipeline, job: str, overrides: Mapping[str, str], say: Say, tick: Callable[[], None]) -> None:
    """Calls `tick` often while the job runs."""
    spec = JobSpec(without_literal_secrets(pipeline), job, bounded=True)
    # A checkpoint would make the job write what it holds, and reading everything first writes each key once.
    settings = {"execution.checkpointing.interval": "0", **overrides}
    with EmbeddedFlink(settings, jar_groups(pipeline)) as flink:
        client = submit(flink, spec, preflight(pipeline), {})
        wait(flink, client, tick, threading.Event())
        if not flink.archive.exists:
            say("Saving a start-up cache. This happens once.")
            flink.archive.save()
