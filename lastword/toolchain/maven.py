"""Groups of jars, each pinned by a pom and resolved once."""

import hashlib
import os
import shlex
import shutil
import ssl
import warnings
from contextlib import suppress
from pathlib import Path

from lastword.errors import CannotRun
from lastword.toolchain.apt import apt_install
from lastword.toolchain.cache import cache_root, cached_folder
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
    java_options = f"{shlex.join(_machine_options(folder))} {os.environ.get('JDK_JAVA_OPTIONS', '')}"
    run_step(
        f"fetch the {pom.stem} jars (with no registry in reach, put them in $LASTWORD_JARS/{pom.stem}/)",
        [_maven(), *options, COPY_DEPENDENCIES],
        env={**os.environ, "JAVA_HOME": str(java().parents[1]), "JDK_JAVA_OPTIONS": java_options},
        cwd=folder,
    )


def _machine_options(folder: Path) -> list[str]:
    # Java takes the home folder from the password file, where a container's user often has none.
    options = [f"-Duser.home={Path.home()}"]
    # A Java that we installed does not know the authorities that this machine trusts, such as a company's proxy.
    if java().is_relative_to(cache_root().resolve()) and (trusted := ssl.create_default_context().get_ca_certs(True)):
        from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12
        from cryptography.x509 import load_der_x509_certificate

        entries = []
        for certificate in trusted:
            # Some old roots break rules that the library has begun to enforce.
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                entries.append(pkcs12.PKCS12Certificate(load_der_x509_certificate(certificate), None))
        (store := folder / "trusted.p12").write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
        options.append(f"-Djavax.net.ssl.trustStore={store}")
    return options


def _maven() -> str | Path:
    if found := shutil.which("mvn"):
        return found
    if conda_client():
        return conda_prefix("maven", "3.9") / "bin" / "mvn"
    apt_install("maven")
    return "mvn"
