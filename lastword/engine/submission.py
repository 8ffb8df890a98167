"""Starts, watches and stops the live job on a cluster."""

import threading
from collections.abc import Callable
from typing import Any

from lastword.config import Pipeline
from lastword.engine.cluster import ClusterFlink
from lastword.engine.embedded import root_cause
from lastword.engine.rest import ENDED, JobManager, NotFound, Unreachable
from lastword.engine.runner import Say, explain_failure, job_name, submit
from lastword.engine.state_folder import StateFolder
from lastword.errors import CannotRun
from lastword.job.preflight import preflight
from lastword.job.spec import JobSpec

_POLL_SECONDS = 1


def submit_live(flink: ClusterFlink, pipeline: Pipeline, state: StateFolder, savepoint: str | None, say: Say) -> str:
    """Returns the job's id once the cluster has accepted it. Without a `savepoint`, resumes what `state` has."""
    survey = preflight(pipeline)
    resume = state.resume_point(pipeline, survey.topics, say, savepoint)
    settings = {"execution.checkpointing.dir": state.checkpoints.as_uri()}
    settings = {key: flink.settings.get(key, value) for key, value in settings.items()}
    if resume:
        settings["execution.state-recovery.path"] = resume
    client = submit(flink, JobSpec(pipeline, pipeline.job.name, bounded=False), survey, settings)
    job = str(client.get_job_id())
    state.note_job(flink.jobmanager.address, job)
    say(f"Submitted {pipeline.job.name} as job {job}, from {resume or 'the beginning of its topics'}.")
    return job


def await_running(jobmanager: JobManager, job: str, say: Say) -> None:
    """Until every task runs. A first failure is reported at once, though Flink will try again."""
    pause, said = threading.Event(), False
    while True:
        details = jobmanager.call(f"/jobs/{job}")
        if failure := jobmanager.last_failure(job):
            trying = " Flink is trying again." * (details["state"] not in ENDED)
            raise CannotRun(f"{explain_failure(failure)}{trying}")
        if details["state"] in ENDED:
            raise CannotRun(f"job {job} is {details['state'].lower()}. Someone else stopped it.")
        if details["vertices"] and all(vertex["status"] == "RUNNING" for vertex in details["vertices"]):
            return
        if not said and details["duration"] > 20_000 and _lacks_slots(details):
            say("The job waits for free slots. Start more TaskManagers, or lower -D parallelism.default.")
            said = True
        pause.wait(_POLL_SECONDS / 4)


def _lacks_slots(details: dict[str, Any]) -> bool:
    return any(vertex["tasks"]["SCHEDULED"] for vertex in details["vertices"])


def watch(jobmanager: JobManager, job: str, say: Say, tick: Callable[[], None]) -> bool:
    """Returns whether the cluster lost the job, as one without high availability does when its JobManager dies."""
    pause, said = threading.Event(), None
    while True:
        try:
            state, failure = jobmanager.state(job), jobmanager.last_failure(job)
        except NotFound:
            return True
        except Unreachable:
            news: str | None = f"The JobManager at {jobmanager.address} does not answer. Waiting for it."
        else:
            if state == "FAILED":
                raise explain_failure(failure or "")
            if state in ENDED:
                return False
            news = failure and f"Flink restarted the job: {explain_failure(failure)}"
        if news and news != said:
            say(news)
        said = news
        tick()
        pause.wait(_POLL_SECONDS)


def stop_live(jobmanager: JobManager, pipeline: Pipeline, folder: str) -> str:
    """Returns where the savepoint is."""
    job = jobmanager.active_job(job_name(pipeline))
    if job is None:
        raise CannotRun(f"{pipeline.job.name} is not running on {jobmanager.address}. Check --jobmanager.")
    outcome = jobmanager.stop_with_savepoint(job, folder)
    if "location" not in outcome:
        raise CannotRun(
            f"Flink took no savepoint: {root_cause(outcome['failure-cause']['stack-trace'])}. Try again once the job "
            f"is healthy, or `flink cancel {job}`: the next submit then resumes from its last checkpoint."
        )
    return str(outcome["location"])
