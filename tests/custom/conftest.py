import shutil

import pytest
from fluid.programs import fresh

from headrace import fluid
from headrace.execution import interpreting
from headrace.ops.user_defined import DEFINED


@pytest.fixture(autouse=True)
def executor(monkeypatch):
    """Each test has its own operators and default programs."""
    monkeypatch.setattr(DEFINED, "by_name", {})
    with fresh(fluid):
        yield fluid.Executor(fluid.CPUPlace())


@pytest.fixture(params=["interpreted", pytest.param("compiled", marks=pytest.mark.slow)])
def either_way(request):
    if request.param == "compiled":
        yield
    else:
        with interpreting():
            yield


@pytest.fixture
def compiler():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
