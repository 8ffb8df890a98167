"""Times a contender from its launch until it has applied topics that were loaded beforehand."""

import time

from bench.contenders import Contender, Job
from bench.measure.figures import Figures, prefixed
from bench.measure.meter import Meter, listener_pid
from lastword.local import Supervisor

POLL_SECONDS = 0.1
TIMEOUT_SECONDS = 900


def measure_backlog(contender: Contender) -> Figures:
    target = contender.job.target
    servers = _server_pids(contender.job)
    rows_before, calls_before = target.rows_written(), target.table_write_calls()
    with Supervisor("bench") as supervisor:
        process = contender.spawn(supervisor)
        started = time.monotonic()
        meter = Meter(process.pid, servers)
        while True:
            time.sleep(POLL_SECONDS)
            meter.sample()
            exit_status = process.popen.poll()
            if contender.has_finished(process):
                seconds, cpu_seconds = time.monotonic() - started, meter.cpu_seconds()
                if contender.confirm_finished():
                    break
            elif exit_status is not None:
                raise process.failure(f"exited with status {exit_status}")
            if time.monotonic() - started > TIMEOUT_SECONDS:
                raise process.failure(f"had not finished after {TIMEOUT_SECONDS} s")
        contender.stop(process)
    return {
        "seconds": seconds,
        **prefixed("cpu_seconds", cpu_seconds),
        **prefixed("peak_memory_mib", meter.peak_memory_mib()),
        "rows_written": target.rows_written() - rows_before,
        "table_write_calls": target.table_write_calls() - calls_before,
        "rows_wrong": contender.count_wrong_rows(),
    }


def _server_pids(job: Job) -> dict[str, int]:
    ports = {"mysqld": job.target.mysql.port, "kafka": int(job.bootstrap_servers.rpartition(":")[2])}
    return {name: pid for name, port in ports.items() if (pid := listener_pid(port))}
