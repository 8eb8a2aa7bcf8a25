import pytest
from distributed.conftest import jobs  # noqa: F401 - a fixture
from recovery.runs import new_process


@pytest.fixture(autouse=True)
def in_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_process():
        yield
