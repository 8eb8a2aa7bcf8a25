import pytest
from distributed.jobs import Jobs
from distributed.launched import any_mpi, open_mpi  # noqa: F401 - fixtures


@pytest.fixture
def jobs(tmp_path):
    made = Jobs(tmp_path)
    yield made
    for process in made.started:
        process.end()
