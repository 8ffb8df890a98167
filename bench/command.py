"""How each of the benchmark's commands ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lastword.errors import CannotRun


@contextmanager
def ending_plainly() -> Iterator[None]:
    try:
        yield
    except CannotRun as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
