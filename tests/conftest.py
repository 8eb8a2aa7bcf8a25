import os
import signal
import tempfile

import numpy as np
import pytest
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
