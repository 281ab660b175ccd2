import pytest

from tests.kafka.sky import Sky


@pytest.fixture(scope="session")
def sky():
    return Sky()
