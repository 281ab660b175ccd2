import pytest

from tests.kafka.fixtures import deployment, kafka, local_kafka  # noqa: F401
from tests.kafka.sky import Sky


@pytest.fixture(scope="session")
def sky():
    return Sky()
