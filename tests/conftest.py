import os
import signal
import tempfile
from contextlib import nullcontext

import numpy as np
import pytest
from guard_pages import counts, guard_pages
from hypothesis import settings
from s3 import s3, s3_server  # noqa: F401 (fixtures)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

if np.__version__.startswith("1."):

    def assert_allclose(actual, desired, *args, strict=False, loose=np.testing.assert_allclose, **options):
        """With NumPy 2's `strict`."""
        if strict:
            assert (np.shape(actual), np.asarray(actual).dtype) == (np.shape(desired), np.asarray(desired).dtype)
        loose(actual, desired, *args, **options)

    np.testing.assert_allclose = assert_allclose


def pytest_addoption(parser):
    parser.addoption("--guard-pages", action="store_true", help="run every kernel with its buffers between guard pages")


def pytest_configure(config):
    """Tests neither read nor fill the user's cache. A fixture would be too late, since collecting may open it."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ["HEADRACE_CACHE_DIR"] = os.path.join(folder.name, "cache")
    os.environ["POCL_CACHE_DIR"] = os.path.join(folder.name, "pocl")


@pytest.fixture(scope="session", autouse=True)
def signals_are_not_ignored():
    """A shell starts a background job with SIGINT ignored, and nohup with SIGHUP, which children would inherit."""
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    hang_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGHUP, hang_up)


@pytest.fixture(autouse=True)
def guard_pages_if_asked(request):
    with guard_pages() if request.config.getoption("--guard-pages") else nullcontext():
        yield


def pytest_terminal_summary(terminalreporter):
    if counts:
        terminalreporter.line("Between guard pages: " + ", ".join(f"{n:,} {name}" for name, n in counts.items()))
