"""Runs set-up commands, quietly unless they fail."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lastword.errors import CannotRun

Command = Sequence[str | Path]


def announce(activity: str) -> None:
    print(f"{activity} (first use only)...", file=sys.stderr, flush=True)


def last_lines(output: str, count: int = 8) -> str:
    return "\n".join(output.strip().splitlines()[-count:])


def run_step(purpose: str, command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Return the command's output. `purpose` completes the sentence "Could not ..."."""
    try:
        return subprocess.check_output(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except subprocess.CalledProcessError as error:
        raise CannotRun(f"Could not {purpose}. {Path(command[0]).name} said:\n{last_lines(error.output)}") from None
    except OSError as error:
        raise CannotRun(f"Could not {purpose}: {error}") from None
