"""The states of Python's and NumPy's global random generators, in JSON."""

import hashlib
import random
import struct
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

States = dict[str, Any]

_PYTHON_WORDS = struct.Struct("<625I")


def _python() -> Any:
    version, words, spare = random.getstate()
    return [version, b64encode(_PYTHON_WORDS.pack(*words)).decode(), spare]


def _as_text(value: Any) -> Any:
    """NumPy's state is made of dicts, numbers and arrays. An array becomes a list of its dtype and its bytes."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    return [value.dtype.str, b64encode(value.tobytes()).decode()] if isinstance(value, np.ndarray) else value


def _from_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_text(each) for key, each in value.items()}
    return np.frombuffer(b64decode(value[1]), value[0]).tolist() if isinstance(value, list) else value


_GET: dict[str, Callable[[], Any]] = {"python": _python, "numpy": lambda: _as_text(np.random.get_state(legacy=False))}
_SET: dict[str, Any] = {
    "python": lambda state: random.setstate((state[0], _PYTHON_WORDS.unpack(b64decode(state[1])), state[2])),
    "numpy": lambda state: np.random.set_state(_from_text(state)),
}
_SEED: dict[str, Any] = {"python": random.seed, "numpy": lambda seed: np.random.seed(list(seed))}


def present(names: Iterable[str] = _GET) -> States:
    return {name: _GET[name]() for name in names}


def assume(states: States) -> None:
    for name, state in states.items():
        _SET[name](state)


def try_out(states: States) -> None:
    """Raises whatever `assume` would, and changes nothing."""
    before = present(states)
    try:
        assume(states)
    finally:
        assume(before)


def branch(name: str, state: Any) -> Any:
    """The state of another stream, which follows from that one and has nothing in common with it."""
    before = present([name])
    _SEED[name](hashlib.sha256(repr(state).encode()).digest())
    branched = _GET[name]()
    assume(before)
    return branched
