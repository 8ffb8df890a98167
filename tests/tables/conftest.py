"""These tests run on each kind of target. The servers are their own, so a test may change a global setting."""

import pytest

from lastword.local import LocalMySQL

FLAVORS = ("mariadb", "mysql-8.0", "mysql-8.4")
# Not UTC, so that any dependence on the server's zone shows. The rest only saves time.
OPTIONS = (
    "--default-time-zone=+08:00",
    "--skip-log-bin",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-doublewrite=0",
    "--innodb-file-per-table=0",
    "--innodb-buffer-pool-size=128M",
    "--performance-schema=OFF",
)


def pytest_generate_tests(metafunc):
    # Permutations make many tables, and test lastword's logic rather than the server's.
    flavors = FLAVORS[:1] if "every_order" in metafunc.function.__name__ else FLAVORS
    metafunc.parametrize("mysql", flavors, indirect=True, scope="session")


@pytest.fixture(scope="session")
def mysql(request):
    with LocalMySQL(request.param, OPTIONS) as server:
        yield server


@pytest.fixture(autouse=True)
def without_tls(monkeypatch):
    """PyMySQL loads the system's certificates for each connection, which would be most of these tests' time."""
    monkeypatch.setattr("pymysql.connections.SSL_ENABLED", False)
