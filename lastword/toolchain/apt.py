"""Programs from apt, for what conda-forge lacks and for machines with no conda client."""

import os
import shutil
from pathlib import Path

from lastword.errors import CannotRun
from lastword.toolchain.cache import cached_folder
from lastword.toolchain.commands import announce, run_step


def apt_install(package: str) -> None:
    """Install system-wide, for packages that only work from their usual paths."""
    _require_apt(package)
    announce(f"Installing {package} with apt")
    apt_get = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
    purpose = f"install {package}, which takes root (with micromamba on PATH it does not)"
    run_step(purpose, [*apt_get, "update"])
    run_step(purpose, [*apt_get, "install", "--yes", "--no-install-recommends", package])


def apt_unpack(package: str, *companions: str) -> Path:
    """Unpack packages and their missing dependencies into the cache: this needs no root and starts no service."""

    def unpack(root: Path) -> None:
        _require_apt(package)
        announce(f"Fetching {package} with apt")
        work = root / "apt"
        (work / "lists" / "partial").mkdir(parents=True)
        apt_get = ["apt-get", "-o", f"Dir::State::Lists={work / 'lists'}", "-o", f"Dir::Cache={work}"]
        purpose = f"fetch {package}"
        wanted = {package, *companions}
        run_step(purpose, [*apt_get, "update"])
        plan = run_step(purpose, [*apt_get, "install", "--simulate", "--no-install-recommends", *wanted])
        missing = {line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")}
        run_step(purpose, [*apt_get, "download", *missing | wanted], cwd=work)
        for archive in work.glob("*.deb"):
            run_step(purpose, ["dpkg-deb", "--extract", archive, root])
        shutil.rmtree(work)

    return cached_folder(f"apt/{package}", unpack)


def _require_apt(package: str) -> None:
    if shutil.which("apt-get") is None:
        raise CannotRun(f"{package} is missing, and there is no apt-get to install it. Put micromamba on PATH.")
