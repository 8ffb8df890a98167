"""Programs from conda-forge, each in an environment of its own in the cache."""

import shutil
from pathlib import Path

from lastword.errors import CannotRun
from lastword.toolchain.cache import cached_folder
from lastword.toolchain.commands import announce, run_step


def conda_client() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def conda_prefix(package: str, version: str) -> Path:
    """Return an environment that holds the package; its programs are in `bin`."""

    def install(prefix: Path) -> None:
        client = conda_client()
        if client is None:
            raise CannotRun(f"{package} {version} comes from conda-forge. Put micromamba, mamba or conda on PATH.")
        announce(f"Installing {package} {version} from conda-forge")
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_step(
            f"install {package}", [client, "create", "--yes", "--prefix", prefix, *channel, f"{package}={version}"]
        )

    return cached_folder(f"conda/{package}-{version}", install)
