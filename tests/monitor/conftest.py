import pytest

from broker.scoring.bundle import load_model
from tests.monitor.workers import FakeClock


@pytest.fixture(scope="session")
def model():
    return load_model("spcc")


@pytest.fixture
def clock():
    return FakeClock()
