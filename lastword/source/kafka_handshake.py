"""Why a broker turned our client away. kafka-python only logs that, and then reports a timeout."""

import logging
import time

from lastword.source.kafka_settings import CONNECT_SECONDS


class _LastFailure(logging.Handler):
    cause, at = "", 0.0

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, Exception) and not isinstance(argument, TimeoutError):
                self.cause, self.at = str(argument), time.monotonic()


_last = _LastFailure()
_log = logging.getLogger("kafka.net.manager")
_log.setLevel(logging.ERROR)
_log.addHandler(_last)
_log.propagate = False


def with_cause(error: Exception) -> str:
    is_recent = _last.cause and time.monotonic() - _last.at < 2 * CONNECT_SECONDS
    text = str(error) or type(error).__name__
    return f"{text}, after {_last.cause}" if is_recent else text
