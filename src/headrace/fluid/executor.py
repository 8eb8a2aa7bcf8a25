"""Running programs."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.execution import Sequences, Step
from headrace.fluid.framework import Operator, Program, Variable
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.lod_tensor import LoDTensor, as_numpy, native_array
from headrace.fluid.missing import missing_names
from headrace.fluid.notices import warn
from headrace.fluid.places import CPUPlace, Place
from headrace.fluid.scope import Scope, _fetch_var, global_scope, scope_guard
from headrace.program import pruning
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, VarDesc
from headrace.runtime.scope import Array

__all__ = ["Executor", "_fetch_var", "as_numpy", "global_scope", "scope_guard"]

MAX_STEPS = 64
"""How many combinations of feeds and fetches a program keeps prepared."""

_preparing = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Prepared:
    edits: int
    step: Step
    feeds: tuple[VarDesc, ...]


class Executor:
    """Runs programs. It holds no state of theirs, and any number of threads may use it at once."""

    def __init__(self, place: Place | None = None) -> None:
        if not isinstance(place, Place | None):
            raise TypeError(f"Executor takes a place such as fluid.CPUPlace(), got {place!r}")
        self.place = CPUPlace() if place is None else place
        self._closed = False

    def close(self) -> None:
        """Refuse to run anything more."""
        self._closed = True

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run every operator of `program` once, and return the values in `fetch_list`, as arrays or LoDTensors.

        With `use_prune`, only the fetches and updates run; what a `minimize` returned, in `fetch_list`, picks its own.
        `feed_var_name`, `fetch_var_name`, `use_program_cache` and `return_merged` have no effect.
        """
        if self._closed:
            raise RuntimeError("this Executor has been closed")
        program = program_or_default(program)
        if type(feed) is not dict:
            feed = _as_dict(feed)
        if scope is None:
            scope = global_scope()
        elif not isinstance(scope, Scope):
            raise TypeError(f"scope must be a Scope, got {type(scope).__name__}")

        key = (tuple(feed), tuple(_targets(fetch_list)), use_prune)
        prepared = program._steps.get(key)
        if prepared is None or prepared.edits != program._desc.edits:
            prepared = _remember(program, key, _prepare(program, *key))
        results = prepared.step.run(scope, [_fed_array(var, feed[var.name]) for var in prepared.feeds])
        if not return_numpy:
            return [_as_lod_tensor(result) for result in results]
        if Sequences in map(type, results):
            raise user_line().error(
                "a fetched variable holds sequences, whose offsets an array would lose", "pass return_numpy=False"
            )
        return results


def _as_lod_tensor(result: Array | Sequences) -> LoDTensor:
    return LoDTensor._holding(*result) if isinstance(result, Sequences) else LoDTensor._holding(result)


def _as_dict(feed: Any) -> Mapping[str, Any]:
    if isinstance(feed, list | tuple) and len(feed) == 1:  # one dictionary for each device
        feed = feed[0]
    if not isinstance(feed, Mapping | None):
        raise TypeError(f"feed must be a dict from names to arrays, got {type(feed).__name__}")
    return feed or {}


def _targets(fetch_list: Any) -> Iterator[str | Operator]:
    for each in fetch_list if isinstance(fetch_list, (list, tuple)) else () if fetch_list is None else (fetch_list,):
        if isinstance(each, Variable):
            yield each._desc.name
        elif isinstance(each, (str, Operator)):
            yield each
        elif isinstance(each, (list, tuple)):
            # What `minimize` returns stands for its operators, not for the parameters and gradients beside them.
            is_update = len(each) == 2 and isinstance(each[0], list) and all(isinstance(op, Operator) for op in each[0])
            yield from _targets(each[0] if is_update else each)
        else:
            raise TypeError(f"fetch_list takes variables or their names, got {type(each).__name__}")


def _prepare(program: Program, fed: Sequence[str], targets: Sequence[str | Operator], use_prune: bool) -> _Prepared:
    desc = program._desc
    edits, declared = desc.edits, desc.blocks[0].vars
    for name in fed:
        if not isinstance(name, str):
            raise TypeError(f"the keys of feed must be the names of variables, got {type(name).__name__}")
        if name not in declared:
            warn(f"{name} is fed, but the program has no such variable: it is ignored")
    feeds = [name for name in fed if name in declared]
    fetches = [target for target in targets if isinstance(target, str)]
    if use_prune and targets:
        ops = program.global_block().ops
        updates = {op for op in targets if isinstance(op, Operator)} or set(filter(Operator._is_optimize_op, ops))
        desc = pruning.prune(desc, feeds, fetches, {position for position, op in enumerate(ops) if op in updates})
    return _Prepared(edits, Step(desc, feeds, fetches), tuple(declared[name] for name in feeds))


def _remember(program: Program, key: Any, prepared: _Prepared) -> _Prepared:
    with _preparing:
        current = [entry for entry in program._steps.items() if entry[1].edits == prepared.edits]
        # Readers take no lock, so the dictionary is replaced and never changed.
        program._steps = dict([*current, (key, prepared)][-MAX_STEPS:])
    return prepared


def _fed_array(var: VarDesc, value: Any) -> Array | Sequences:
    if type(value) is np.ndarray and value.dtype in ELEMENT_TYPES and value.ndim:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    if isinstance(value, LoDTensor):
        if value.storage is None:
            raise user_line().error(f"{var.name} was fed a LoDTensor that has no value")
        return Sequences(value.storage.array, value.offsets) if value.offsets else value.storage.array
    if value is None:
        raise user_line().error(f"{var.name} was fed None")
    has_own_dtype = hasattr(value, "__array__") and not np.isscalar(value)
    return native_array(value, f"the feed for {var.name}", None if has_own_dtype else NUMPY_TYPES[var.dtype])


__getattr__ = missing_names("paddle.fluid.executor")
