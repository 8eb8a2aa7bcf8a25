"""Running a program once for each batch of a dataset."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid.dataset.base import DatasetBase, checked_dataset
from headrace.fluid.dataset.samples import Slot
from headrace.fluid.feeding.following import followed, trains
from headrace.fluid.framework import Program, Variable
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.framework.variable import name_of
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.profiler import profiler
from headrace.fluid.scope import Scope, global_scope
from headrace.runtime.scope import Array

if TYPE_CHECKING:
    from headrace.fluid.executor import Executor

_TYPE_NAMES = {"float32": "float", "float64": "double", "int32": "int", "int64": "int64_t"}


class FetchHandler:
    """Every `period_secs`, `handler` is given the values of the Variables in `var_dict`, under the same keys.

    Unlike Fluid, it is called between two steps and not from another thread, so it never sees half an update.
    """

    def __init__(self, var_dict: Mapping[str, Variable] | None = None, period_secs: float = 60) -> None:
        if var_dict is None:
            raise TypeError("FetchHandler needs var_dict, a dict of Variables")
        self.var_dict, self.period_secs = var_dict, period_secs

    def handler(self, res_dict: Mapping[str, Array | None]) -> None:
        """Print the first row of each. Subclasses do something else. None stands for a variable with no value."""
        print(*(f"{key}[0]: {value[0]}" for key, value in res_dict.items() if value is not None))


def run_from_dataset(
    executor: Executor,
    program: Any,
    dataset: DatasetBase | None,
    scope: Scope | None,
    thread: int,
    debug: bool,
    fetch_list: Sequence[Variable | str] | None,
    fetch_info: Sequence[str] | None,
    print_period: int,
    fetch_handler: FetchHandler | None,
) -> None:
    dataset = checked_dataset(dataset)
    printed, captions = list(map(name_of, fetch_list or ())), list(fetch_info or ())
    if len(printed) != len(captions):
        raise user_line().error(f"fetch_list has {len(printed)} variables, but fetch_info has {len(captions)} captions")
    if printed and print_period < 1:
        raise user_line().error(f"print_period must be at least 1, got {print_period}")
    # A dataset's batches are never split, so a CompiledProgram runs as the program inside it.
    program = _taking_any_shape(program_or_default(getattr(program, "_program", program)), dataset._slots())
    watched = fetch_handler.var_dict.values() if fetch_handler else ()
    # Every step fetches the same, so that one plan serves. What is persistable is read from the scope when it is due.
    fetches = printed + [var.name for var in watched if isinstance(var, Variable) and not var.persistable]
    last_handled = time.monotonic()
    feeds = followed(lambda: dataset._feeds(thread), dataset) if trains(program._desc) else dataset._feeds(thread)
    with profiler("CPU", "total", os.devnull) if debug else nullcontext(), closing(feeds):
        for step, feed in enumerate(feeds, 1):
            results = executor.run(program, feed, fetches, scope=scope, return_numpy=False)
            if printed and step % print_period == 0:
                for caption, name, tensor in zip(captions, printed, results):
                    print(caption, name, _described(tensor), sep="\t", flush=True)
            if fetch_handler and time.monotonic() - last_handled >= fetch_handler.period_secs:
                _call(fetch_handler, dict(zip(fetches, results)), scope or global_scope())
                last_handled = time.monotonic()


def _taking_any_shape(program: Program, slots: Sequence[Slot]) -> Program:
    """A sequence comes as one column whatever was declared, and Fluid does not check what a dataset feeds."""
    declared = program._desc.blocks[0].vars
    sequences = [declared[slot.name] for slot in slots if not slot.is_dense and slot.name in declared]
    if misdeclared := [var.name for var in sequences if var.need_check_feed and tuple(var.shape) != (-1, 1)]:
        program = program.clone()
        for name in misdeclared:
            program.global_block().var(name).desc.set_need_check_feed(False)
    return program


def _described(tensor: LoDTensor) -> str:
    """In Fluid's layout, which people's tools pick out of logs."""
    array = np.array(tensor)
    numbers = (format(each, "g" if array.dtype.kind == "f" else "d") for each in array.ravel().tolist())
    fields = {
        "lod": str(tensor.lod()).replace("[", "{").replace("]", "}"),
        "dim": ", ".join(map(str, array.shape)),
        "layout": "NCHW",
        "dtype": _TYPE_NAMES.get(array.dtype.name, array.dtype.name),
        "data": f"[{' '.join(numbers)}]",
    }
    return "".join(f"\t{name}: {value}\n" for name, value in fields.items()) + "\t"


def _call(handler: FetchHandler, fetched: Mapping[str, LoDTensor], scope: Scope) -> None:
    def value(var: object) -> Array | None:
        tensor = (fetched.get(var.name) or scope.find(var.name)) if isinstance(var, Variable) else None
        return None if tensor is None or tensor.storage is None else np.array(tensor)

    handler.handler({key: value(var) for key, var in handler.var_dict.items()})
