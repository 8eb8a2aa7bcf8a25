import gc
import weakref

import pytest

from headrace.collector import collecting_afterwards


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_goes_at_the_end_even_after_an_error():
    with pytest.raises(KeyError), collecting_afterwards():
        garbage = weakref.ref(Cycle())
        with collecting_afterwards():
            Cycle()
        assert not gc.isenabled() and garbage() is not None
        raise KeyError
    assert gc.isenabled() and garbage() is None
