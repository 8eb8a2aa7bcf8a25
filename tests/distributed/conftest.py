import pytest
from distributed.jobs import Jobs


@pytest.fixture
def jobs(tmp_path):
    made = Jobs(tmp_path)
    yield made
    for process in made.started:
        process.end()
