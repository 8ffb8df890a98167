"""The MySQL and MariaDB servers that can be run locally."""

import os
from pathlib import Path
from typing import NamedTuple

from lastword.errors import CannotRun
from lastword.toolchain.apt import apt_unpack
from lastword.toolchain.conda import conda_client, conda_prefix

MYSQL_VERSIONS = {"mysql-8.0": "8.0.25", "mysql-8.4": "8.4.2", "mysql-9.6": "9.6.0"}
FLAVORS = (*MYSQL_VERSIONS, "mariadb")


class DatabaseInstallation(NamedTuple):
    base: Path
    server: Path
    initialize: list[str | Path]  # creates a data directory whose root has no password, given --datadir
    environment: dict[str, str]


def default_flavor() -> str:
    return "mysql-8.4" if conda_client() else "mariadb"


def database_installation(flavor: str) -> DatabaseInstallation:
    if flavor == "mariadb":
        return _mariadb()
    if flavor not in MYSQL_VERSIONS:
        raise CannotRun(f"There is no local database called {flavor!r}. Choose from {', '.join(FLAVORS)}.")
    base = conda_prefix("mysql-server", MYSQL_VERSIONS[flavor])
    server = base / "bin" / "mysqld"
    return DatabaseInstallation(base, server, [server, "--no-defaults", "--initialize-insecure"], dict(os.environ))


def _mariadb() -> DatabaseInstallation:
    root = apt_unpack("mariadb-server-core", "mariadb-client-core")
    base = root / "usr"
    installer = base / "bin" / "mariadb-install-db"
    options = ["--no-defaults", "--force", "--skip-test-db", "--auth-root-authentication-method=normal"]
    libraries = os.pathsep.join(map(str, [*root.glob("lib/*-linux-*"), *base.glob("lib/*-linux-*")]))
    environment = {**os.environ, "LD_LIBRARY_PATH": libraries}
    return DatabaseInstallation(base, base / "sbin" / "mariadbd", [installer, *options], environment)
