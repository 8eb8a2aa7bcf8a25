import pytest
from fluid.programs import fresh

from headrace import fluid


@pytest.fixture(autouse=True)
def fresh_programs():
    with fresh(fluid):
        yield


@pytest.fixture
def executor():
    return fluid.Executor(fluid.CPUPlace())
