"""Why a broker turned our client away. kafka-python only logs that, and then reports a timeout."""

import logging
import time
from collections import deque

from kafka.errors import KafkaTimeoutError

from lastword.source.kafka_settings import CONNECT_SECONDS


class _Failures(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.seen: deque[tuple[float, str]] = deque(maxlen=50)

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and not isinstance(argument, KafkaTimeoutError):
                self.seen.append((time.monotonic(), str(argument)))


_failures = _Failures()
_log = logging.getLogger("kafka.net.manager")
_log.setLevel(logging.WARNING)
_log.addHandler(_failures)
_log.propagate = False


def with_cause(error: Exception) -> str:
    text = str(error) or type(error).__name__
    recent = [cause for at, cause in list(_failures.seen) if time.monotonic() - at < CONNECT_SECONDS + 1]
    # The client often notices the broker hanging up before it reads the reason.
    if reasons := [cause for cause in recent if "socket disconnected" not in cause]:
        return f"{text}, after {reasons[-1]}"
    return f"{text}; it hung up, as it does when authentication fails or the protocol differs" if recent else text
