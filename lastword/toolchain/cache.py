"""The folder of things that are built once and shared by every lastword process of a user."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_root() -> Path:
    return Path(os.environ.get("LASTWORD_CACHE") or Path.home() / ".cache" / "lastword").absolute()


def cached_folder(name: str, build: Callable[[Path], object]) -> Path:
    """Return the cache's folder `name`. Unless it is complete, `build` is called first to create it."""
    folder = cache_root() / name
    # A marker, not a rename: conda environments cannot be moved.
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            complete.touch()
    return folder
