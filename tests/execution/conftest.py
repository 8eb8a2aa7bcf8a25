import pytest
from execution.training import Classifier
from fluid.programs import fresh

from headrace import fluid


@pytest.fixture(scope="session")
def classifier():
    return Classifier()


@pytest.fixture
def executor():
    """For a test that builds in the default programs, which are new."""
    with fresh(fluid):
        yield fluid.Executor(fluid.CPUPlace())
