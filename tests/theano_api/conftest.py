import os
import sys

import pytest

from headrace.execution import interpreting
from headrace.legacy import aliases


class _OnlyTheano(aliases._AliasFinder):
    """The other aliases would hide the tests' own folders."""

    def find_spec(self, name, path, target=None):
        return super().find_spec(name, path, target) if name.partition(".")[0] == "theano" else None


sys.meta_path.insert(0, _OnlyTheano())


@pytest.fixture
def compiled_if_thorough():
    """Compiling is the slow part, so `make test` interprets what only checks a definition."""
    if os.environ.get("HEADRACE_TEST_ALL"):
        yield
    else:
        with interpreting():
            yield
