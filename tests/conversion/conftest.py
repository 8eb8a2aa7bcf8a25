import sys

import pytest

from headrace import fluid
from headrace.execution import interpreting
from headrace.fluid import paddle


@pytest.fixture(autouse=True)
def interpreted_under_paddles_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", paddle)
    monkeypatch.setitem(sys.modules, "paddle.fluid", fluid)
    with interpreting():
        yield
