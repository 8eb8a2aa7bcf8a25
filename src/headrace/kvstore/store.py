"""MXNet's calls. Each checks all of its arguments before it starts any work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from headrace.distributed.values import Rows, Value, misfit_ids
from headrace.errors import user_line
from headrace.kvstore.arguments import DTYPES, Key, Layout, Tensor, by_key, is_sparse, row_numbers
from headrace.kvstore.arrays import NDArray
from headrace.kvstore.lanes import Lanes
from headrace.kvstore.optimizer import Optimizer
from headrace.kvstore.rows import copied, overwrite, total
from headrace.kvstore.updaters import OptimizerUpdater, Updater
from headrace.notices import warn
from headrace.runtime.scope import Array

_Tensors = Mapping[Key, list[Tensor]]
_Wanted = list[tuple[Key, Array | None, list[Tensor]]]
"""For each pull: the ids of rows, or None for all, and where it goes."""


class KVStore(ABC):
    """`priority` has no effect, since no key ever queues behind another."""

    is_server = False

    def __init__(self, kind: str, rank: int = 0, num_workers: int = 1) -> None:
        self.type, self.rank, self.num_workers = kind, rank, num_workers
        self._layouts: dict[Key, Layout] = {}
        self._lanes, self._updater = Lanes(), Updater()

    @abstractmethod
    def _add(self, key: Key, layout: Layout, value: Value) -> None:
        """`value` is the user's own, and must not be kept."""

    @abstractmethod
    def _push_task(self, key: Key, value: Value) -> Callable[[], object]:
        """Called at the push, for what to do in the background."""

    @abstractmethod
    def _fetch(self, key: Key, ids: Array | None) -> Value:
        """Called in the background, for a value that will not change."""

    def _use(self, updater: Updater) -> None:
        self._updater = updater

    def _begin(self) -> None:
        """At the start of a push, a pull or a barrier."""
        self._lanes.check()

    def init(self, key: Any, value: Any) -> None:
        self._init(self._new(by_key(key, value)))

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        self._begin()
        self._push(self._fitting(by_key(key, value)))

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        self._begin()
        self._pull(_whole(self._fitting(_targets(key, out)), ignore_sparse))

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self._begin()
        wanted = _whole(self._fitting(_targets(key, value if out is None else out)))
        self._push(self._fitting(by_key(key, value)))
        self._pull(wanted)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        fresh, targets = self._new(by_key(key, value)), _targets(key, out)
        wanted = _whole(self._fitting(targets, {name: Layout.of(first) for name, [first] in fresh.items()}))
        self._init(fresh)
        if not self.is_server:  # whose script may yet set an updater
            self._pull(wanted)

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Each of `out` gets the rows of its own `row_ids`, or all get those of the only one. The rest are zeros."""
        self._begin()
        targets = self._fitting(_targets(key, out))
        if row_ids is None:
            raise user_line().error("row_sparse_pull needs `row_ids`")
        if isinstance(row_ids, list | tuple) and len(row_ids) == 1 and isinstance(row_ids[0], NDArray | np.ndarray):
            [row_ids] = row_ids
        is_shared = not isinstance(row_ids, list | tuple)
        asked = by_key([*targets], [row_ids] * len(targets)) if is_shared else by_key(key, row_ids)
        wanted: _Wanted = []
        for name, outs in targets.items():
            if len(asked[name]) not in (1, len(outs)):
                raise user_line().error(f"the key {name!r} has {len(asked[name])} row_ids for {len(outs)} of out")
            for given, group in zip(asked[name], [outs] if len(asked[name]) == 1 else [[each] for each in outs]):
                ids = np.unique(row_numbers(given))
                if reason := misfit_ids(ids, self._layouts[name].shape):
                    raise user_line().error(f"the key {name!r} {reason}")
                wanted.append((name, ids, group))
        self._pull(wanted)

    def set_updater(self, updater: Callable[[Any, NDArray, NDArray], object]) -> None:
        """From now on a push calls `updater(key, summed, stored)`, which changes `stored` in place."""
        self._lanes.check()
        if not callable(updater):
            raise user_line().error(f"an updater must be a function, not {updater!r}")
        self._use(Updater(updater))

    _set_updater = set_updater

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._lanes.check()
        if not isinstance(optimizer, Optimizer):
            raise user_line().error(f"{optimizer!r} is not an Optimizer", "make one with kvstore.optimizer.create")
        self._use(OptimizerUpdater(optimizer))

    def barrier(self) -> None:
        """Wait for the other workers. Afterwards, whatever any of them pushed before has been applied."""
        self._begin()
        self._lanes.wait()

    def _barrier(self) -> None:
        self.barrier()

    def serve(self) -> None:
        raise user_line().error("only a server can serve", "call it under `if kv.is_server:`")

    def is_capable(self, capability: str) -> bool:
        if capability.lower() != "optimizer":
            raise user_line().error(f"the only capability is 'optimizer', not {capability!r}")
        return True

    def set_gradient_compression(self, compression_params: Any) -> None:
        raise user_line().error("set_gradient_compression is not supported: values travel exactly")

    def save_optimizer_states(self, fname: Any, dump_optimizer: bool = False) -> None:
        raise user_line().error("save_optimizer_states needs a local store: this one's states are on its servers")

    def load_optimizer_states(self, fname: Any) -> None:
        raise user_line().error("load_optimizer_states needs a local store: this one's states are on its servers")

    def _new(self, given: _Tensors) -> _Tensors:
        self._lanes.check()
        if len({type(key) for key in [*given, *list(self._layouts)[:1]]}) > 1:
            raise user_line().error("the keys of a store must be all ints or all strings")
        for key, (first, *others) in given.items():
            if others or key in self._layouts:
                raise user_line().error(f"the key {key!r} is initialised twice")
            if not first.ndim or str(np.dtype(first.dtype)) not in DTYPES:
                needs = f"at least one axis and a type among {', '.join(DTYPES)}"
                raise user_line().error(f"the key {key!r} needs {needs}, but got {Layout.of(first)}")
        return given

    def _fitting(self, given: _Tensors, layouts: Mapping[Key, Layout] | None = None) -> _Tensors:
        for key, tensors in given.items():
            if (layout := (layouts or self._layouts).get(key)) is None:
                raise user_line().error(f"the key {key!r} has not been initialised")
            for found in map(Layout.of, tensors):
                if (found.shape, found.dtype) != (layout.shape, layout.dtype):
                    raise user_line().error(f"the key {key!r} is {layout}, but got {found}")
        return given

    def _init(self, fresh: _Tensors) -> None:
        for key, [first] in fresh.items():
            self._add(key, Layout.of(first), _value(first))
            self._layouts[key] = Layout.of(first)

    def _push(self, given: _Tensors) -> None:
        for key in given:
            if reason := self._updater.objection(self._layouts[key]):
                raise user_line().error(f"the key {key!r} {reason}")
        for key, tensors in given.items():
            summed = total(list(map(_value, tensors)))
            self._lanes.submit(key, self._push_task(key, copied(summed) if len(tensors) == 1 else summed))

    def _pull(self, wanted: _Wanted) -> None:
        """Nothing can guard a NumPy array, so the call waits for those, but only once every pull has begun."""

        def fetch(key: Key, ids: Array | None) -> Value:
            found = self._fetch(key, ids)
            return found if ids is None else Rows(ids, np.asarray(found))

        begun = [(self._lanes.submit(key, partial(fetch, key, ids)), targets) for key, ids, targets in wanted]
        for outcome, targets in begun:
            for target in targets:
                if isinstance(target, NDArray):
                    target.expect(outcome)
                else:
                    overwrite(target, outcome())


def _value(tensor: Tensor) -> Value:
    return tensor.value() if isinstance(tensor, NDArray) else np.asarray(tensor)


def _targets(key: Any, out: Any) -> _Tensors:
    if out is None:
        raise user_line().error("a pull needs `out`, the arrays to fill")
    targets = by_key(key, out)
    if any(isinstance(each, np.ndarray) and not each.flags.writeable for outs in targets.values() for each in outs):
        raise user_line().error("cannot pull into an array that is read-only")
    return targets


def _whole(targets: _Tensors, ignore_sparse: bool = True) -> _Wanted:
    kept = {key: [each for each in outs if not (ignore_sparse and is_sparse(each))] for key, outs in targets.items()}
    if any(len(kept[key]) < len(outs) for key, outs in targets.items()):
        warn("a row-sparse `out` is left as it is: use row_sparse_pull, or pull with ignore_sparse=False")
    return [(key, None, outs) for key, outs in kept.items() if outs]
