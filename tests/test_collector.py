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


def test_a_pause_that_ends_just_as_another_begins_leaves_it_running(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(gc, "isenabled", lambda: False)  # as it was a moment ago, in another thread's pause
        with collecting_afterwards():
            pass
    assert gc.isenabled()
