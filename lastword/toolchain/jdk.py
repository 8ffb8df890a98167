"""The Java runtime for Flink, Kafka and Maven."""

import functools
import os
import re
import shutil
from pathlib import Path

from lastword.errors import CannotRun
from lastword.toolchain.apt import apt_install
from lastword.toolchain.conda import conda_client, conda_prefix

OLDEST_JAVA = 17


@functools.cache
def java() -> Path:
    """Return the real path of a recent enough `java`, so that `java().parents[1]` is its JAVA_HOME."""
    if found := _installed_java():
        return found
    if conda_client():
        return (conda_prefix("openjdk", str(OLDEST_JAVA)) / "bin" / "java").resolve()
    apt_install("default-jre-headless")
    if found := _installed_java():
        return found
    raise CannotRun(f"Java {OLDEST_JAVA} or newer is needed, and apt's default is older. Set JAVA_HOME to a newer one.")


def _installed_java() -> Path | None:
    home = os.environ.get("JAVA_HOME")
    candidates = [home and shutil.which("java", path=Path(home, "bin")), shutil.which("java"), "/usr/bin/java"]
    programs = (Path(candidate).resolve() for candidate in candidates if candidate)
    return next((program for program in programs if _major_version(program) >= OLDEST_JAVA), None)


def _major_version(program: Path) -> int:
    """Read the runtime's release file, which is far quicker than starting it."""
    try:
        release = (program.parent.parent / "release").read_text()
    except OSError:
        return 0
    version = re.search(r'^JAVA_VERSION="(\d+)', release, re.MULTILINE)
    return int(version[1]) if version else 0
