"""Running programs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from headrace.distributed.ring import whole_step
from headrace.errors import user_line
from headrace.execution import Sequences, Step
from headrace.execution.devices import Choice, own_device, using, usual_device
from headrace.fluid.compiler import CompiledProgram
from headrace.fluid.dataset import DatasetBase
from headrace.fluid.dataset.training import FetchHandler, run_from_dataset
from headrace.fluid.feeding import following
from headrace.fluid.feeding.feeds import Fed, as_lod_tensor, fed_array
from headrace.fluid.framework import Operator, Program, Variable
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.lod_tensor import as_numpy
from headrace.fluid.missing import missing_names
from headrace.fluid.parallel.batches import merged, split_feed
from headrace.fluid.parallel.step import ParallelStep
from headrace.fluid.places import CPUPlace, Place, device_of
from headrace.fluid.preparing import Prepared, prepared_for
from headrace.fluid.recovery.state import has_ranks_own_values
from headrace.fluid.remote.exchange import without_sending
from headrace.fluid.remote.sessions import Session
from headrace.fluid.scope import Scope, _fetch_var, global_scope, scope_guard

__all__ = ["Executor", "FetchHandler", "_fetch_var", "as_numpy", "global_scope", "scope_guard"]


class Executor:
    """Runs programs. It holds no state of theirs, and any number of threads may use it at once."""

    def __init__(self, place: Place | None = None) -> None:
        if not isinstance(place, Place | None):
            raise TypeError(f"Executor takes a place such as fluid.CPUPlace(), got {place!r}")
        self.place = CPUPlace() if place is None else place
        self._device = device_of(self.place)
        self._closed = False
        self._sessions: set[Session] = set()

    def close(self) -> None:
        """Refuse to run anything more. A trainer tells its servers that it has finished."""
        self._closed = True
        for session in self._sessions:
            session.leave()

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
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
        The program's readers each give a batch, and raise `core.EOFException` once they have no more.
        A CompiledProgram also takes a list with a feed for each place. Its results are joined along their first axis,
        or without `return_merged` each is a list by place.
        `feed_var_name`, `fetch_var_name` and `use_program_cache` have no effect.
        """
        if self._closed:
            raise RuntimeError("this Executor has been closed")
        device = _device_for(program, self._device)
        if device is not None and own_device.get() != device:
            with using(device):
                options = scope, return_numpy, use_program_cache, return_merged, use_prune
                return Executor.run(self, program, feed, fetch_list, feed_var_name, fetch_var_name, *options)
        if scope is None:
            scope = global_scope()
        elif not isinstance(scope, Scope):
            raise TypeError(f"scope must be a Scope, got {type(scope).__name__}")
        if isinstance(program, CompiledProgram):
            by_place = self._run_compiled(program, scope, feed, fetch_list, use_prune)
            if return_merged:
                return _returned([merged(name, parts) for name, parts in by_place], return_numpy)
            return [_returned(parts, return_numpy) for _, parts in by_place]

        program = program_or_default(program)
        if type(feed) is not dict:
            feed = _as_dict(feed)
        prepared = prepared_for(program, (tuple(feed), tuple(_targets(fetch_list)), use_prune), Step)
        arrays = [fed_array(var, feed[var.name]) for var in prepared.feeds]
        for source in prepared.sources:
            arrays += source.take(1)[0]
        if prepared.exchange is None and not prepared.is_for_ring and prepared.automatic is None:
            fetched = prepared.step.run(scope, arrays)
            following.steps += prepared.trains
            return _returned(fetched, return_numpy)
        results = self._taking_step(prepared, scope, lambda: [[each] for each in prepared.step.run(scope, arrays)])
        return _returned([places[0] for places in results], return_numpy)

    def train_from_dataset(
        self,
        program: Any = None,
        dataset: DatasetBase | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Variable | str] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: FetchHandler | None = None,
    ) -> None:
        """Run `program` for each batch of `dataset`, which `thread` threads read, or as many as it was told.

        Every `print_period` steps it prints `fetch_list`, under the captions in `fetch_info`. `debug` prints a profile.

        Unlike Fluid, whose threads race to update the parameters, steps run one after another, each on all the cores.
        So the result is the same on every run.
        """
        run_from_dataset(
            self, program, dataset, scope, thread, debug, fetch_list, fetch_info, print_period, fetch_handler
        )

    def infer_from_dataset(
        self,
        program: Any = None,
        dataset: DatasetBase | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Variable | str] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: FetchHandler | None = None,
    ) -> None:
        """As `train_from_dataset`, but nothing is sent to parameter servers."""
        program = without_sending(program_or_default(getattr(program, "_program", program)))
        run_from_dataset(
            self, program, dataset, scope, thread, debug, fetch_list, fetch_info, print_period, fetch_handler
        )

    def _run_compiled(
        self, compiled: CompiledProgram, scope: Scope, feed: Any, fetch_list: Any, use_prune: bool
    ) -> list[tuple[str, list[Fed]]]:
        """The name of each fetch, and its value on each place that had a batch."""
        layout, is_split = compiled._layout_on(self.place), isinstance(feed, list | tuple) and bool(feed)
        feeds = list(map(_as_dict, feed)) if is_split else [_as_dict(feed or None)]
        if any(each.keys() != feeds[0].keys() for each in feeds[1:]):
            raise user_line().error(f"every place must be fed the same variables, got {[list(each) for each in feeds]}")
        targets = tuple(each if isinstance(each, str) else compiled._own(each) for each in _targets(fetch_list))
        prepared = prepared_for(compiled._snapshot, (tuple(feeds[0]), targets, use_prune), layout.step)
        step: ParallelStep = prepared.step

        batches = [[fed_array(var, each[var.name]) for var in prepared.feeds] for each in feeds]
        if not is_split:
            batches = split_feed(prepared.feeds, batches[0], layout.count, step.needs_every_place)
        for source in prepared.sources:
            batches = [fed + read for fed, read in zip(batches, source.take(len(batches)))]
        if prepared.automatic is not None:
            prepared.automatic.begin(scope)
        if prepared.is_for_ring and not compiled._has_begun:
            compiled._has_begun = has_ranks_own_values(scope)
        run = partial(step.run, compiled._replicas_in(scope), batches)
        return list(zip(step.fetches, self._taking_step(prepared, scope, run)))

    def _taking_step(self, prepared: Prepared, scope: Scope, run: Callable[[], list[list[Fed]]]) -> list[list[Fed]]:
        with nullcontext() if prepared.automatic is None else prepared.automatic.step(scope):
            results = self._exchanging(prepared, scope, run)
        following.steps += prepared.trains
        return results

    def _exchanging(self, prepared: Prepared, scope: Scope, run: Callable[[], list[list[Fed]]]) -> list[list[Fed]]:
        if prepared.is_for_ring:
            with whole_step():
                return run()
        if prepared.exchange is None:
            return run()
        self._sessions.add(prepared.exchange.session())
        return prepared.exchange.around(scope, run)


def _returned(results: list[Fed], return_numpy: bool) -> list[Any]:
    if not return_numpy:
        return [as_lod_tensor(result) for result in results]
    if Sequences in map(type, results):
        raise user_line().error(
            "a fetched variable holds sequences, whose offsets an array would lose", "pass return_numpy=False"
        )
    return results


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


def _device_for(program: Program | CompiledProgram | None, own: Choice | None) -> Choice | None:
    plain = program._program if isinstance(program, CompiledProgram) else program_or_default(program)
    if plain._mixes_precision and (device := own or usual_device()).kind == "cuda":
        return replace(device, half=True)
    return own


__getattr__ = missing_names("paddle.fluid.executor")
