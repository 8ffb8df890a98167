"""Groups of jars, each pinned by a pom and resolved once."""

import hashlib
import os
import shlex
import shutil
from pathlib import Path

from lastword.errors import CannotRun
from lastword.toolchain.apt import apt_install
from lastword.toolchain.cache import cached_folder
from lastword.toolchain.commands import announce, run_step
from lastword.toolchain.conda import conda_client, conda_prefix
from lastword.toolchain.jdk import java

POMS = Path(__file__).with_name("poms")
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


def jar_groups() -> list[str]:
    return sorted(pom.stem for pom in POMS.glob("*.xml"))


def jars(group: str | Path) -> list[Path]:
    """Return the jars of one of `jar_groups()`, or of any pom.

    Jars in `$LASTWORD_JARS/<group>/` are used as they are. A pom's group is its file name without the suffix.
    """
    pom = group if isinstance(group, Path) else POMS / f"{group}.xml"
    supplied = os.environ.get("LASTWORD_JARS")
    if supplied and (found := _jars_in(Path(supplied, pom.stem))):
        return found
    if not pom.is_file():
        raise CannotRun(f"There is no pom at {pom}. The built-in jar groups are {', '.join(jar_groups())}.")
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    return _jars_in(cached_folder(f"jars/{pom.stem}-{digest}", lambda folder: _resolve(pom, folder)))


def classpath(*groups: str | Path) -> str:
    return os.pathsep.join(str(jar) for group in groups for jar in jars(group))


def _jars_in(folder: Path) -> list[Path]:
    return sorted(folder.absolute().glob("*.jar"))


def _resolve(pom: Path, folder: Path) -> None:
    announce(f"Fetching the {pom.stem} jars with Maven")
    folder.mkdir()
    # Maven writes beside the pom, and an installed package may be read-only.
    shutil.copyfile(pom, folder / "pom.xml")
    options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
    # Java takes the home folder from the password file, where a container's user often has none.
    java_options = f"-Duser.home={shlex.quote(str(Path.home()))} {os.environ.get('JDK_JAVA_OPTIONS', '')}"
    run_step(
        f"fetch the {pom.stem} jars (with no registry in reach, put them in $LASTWORD_JARS/{pom.stem}/)",
        [_maven(), *options, COPY_DEPENDENCIES],
        env={**os.environ, "JAVA_HOME": str(java().parents[1]), "JDK_JAVA_OPTIONS": java_options},
        cwd=folder,
    )


def _maven() -> str | Path:
    if found := shutil.which("mvn"):
        return found
    if conda_client():
        return conda_prefix("maven", "3.9") / "bin" / "mvn"
    apt_install("maven")
    return "mvn"
