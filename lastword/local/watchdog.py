"""A script that cleans up after its parent, however the parent ends.

It reads "+ID" and "-ID" lines that name the process groups to watch. The kernel closes that pipe when the parent dies,
even by SIGKILL. The groups are then killed, and the folder given as the argument is removed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path

REMOVAL_ATTEMPTS = 50


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def main(folder: Path) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        update = groups.add if line.startswith("+") else groups.discard
        update(int(line[1:]))
    for group in groups:
        kill_group(group)
    # A dying server may still create a file or two.
    for _ in range(REMOVAL_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
