"""Stops a process that a test started, with its children, as a long pause or a cut cable would."""

from contextlib import contextmanager, suppress

import psutil


def freeze(process):
    """Returns the frozen processes, `process` first."""
    family = [process, *process.children(recursive=True)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.suspend()
    return family


def wake(family):
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.resume()


@contextmanager
def frozen(process):
    family = freeze(process)
    try:
        yield
    finally:
        wake(family)
