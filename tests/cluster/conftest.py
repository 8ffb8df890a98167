import pytest

from tests.cluster.secured import Secured


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("certificates")).running() as servers:
        yield servers


@pytest.fixture
def mysql(secured):
    """So that `database` and `target` are on the server with TLS."""
    return secured.mysql


@pytest.fixture
def kafka(secured):
    return secured.kafka
