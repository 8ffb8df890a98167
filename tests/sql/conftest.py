import os

import pytest


@pytest.fixture
def variables(target):
    """The environment that the scripts in sql/ ask for, but for Kafka's part."""
    server = target.server
    return os.environ | {
        "MYSQL_HOST": server.host,
        "MYSQL_PORT": str(server.port),
        "MYSQL_USER": server.user,
        "MYSQL_PASSWORD": server.password,
        "MYSQL_DATABASE": target.database,
        "LASTWORD_FINGERPRINT_KEY": "a key for tests",
    }
