"""What Ctrl-C and `kill` do to a command."""

import signal
import sys
import threading
from typing import Any

from lastword.cli.options import say

_ENDING = (signal.SIGINT, signal.SIGTERM)


def interrupt_on_signals() -> None:
    """Both raise KeyboardInterrupt, also where a shell has started the command with SIGINT ignored."""
    for number in _ENDING:
        signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again


def _interrupt_again(unraisable: Any) -> None:
    """Python drops an exception that arrives in a finalizer, and planning a job runs thousands of those."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        threading.Timer(0.01, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def stop_on_signals() -> threading.Event:
    """The first signal only sets the event. A second one interrupts."""
    stop = threading.Event()

    def ask_to_stop(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        say("Stopping. Another Ctrl-C stops at once, which is safe too.")
        stop.set()

    for number in _ENDING:
        signal.signal(number, ask_to_stop)
    return stop
