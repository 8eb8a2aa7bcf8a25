"""Operators that save and load tensors as a step runs. Only a script can add them: see `Blocks.access`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from headrace import graph as g
from headrace.errors import Origin
from headrace.files import as_path
from headrace.graph.core import Array
from headrace.ops.attributes import Long
from headrace.ops.control.access import Blocks
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import levels_of, rows_of, with_levels
from headrace.ops.values import Held
from headrace.program import folders
from headrace.program.desc import ELEMENT_TYPES, NUMPY_TYPES, OpDesc, VarDesc
from headrace.program.tensors import TensorRecord

_LOADS = ("load", "load_combine")


class _Expected(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    depth: int


@program_operator("X -> kLookupTablePath?", reads="X", has_effects=True, reaches_outside=True)
def save(call: Call, *, file_path: str, overwrite: bool = True, save_as_fp16: bool = False) -> dict[str, Held]:
    return _save(call, [call.input("X")], file_path, overwrite, save_as_fp16)


@program_operator("X[] -> Y?", reads="X", has_effects=True, reaches_outside=True)
def save_combine(call: Call, *, file_path: str, overwrite: bool = True, save_as_fp16: bool = False) -> dict[str, Held]:
    return _save(call, call.op.input_names(), file_path, overwrite, save_as_fp16)


def _save(call: Call, names: Sequence[str], path: str, overwrite: bool, as_fp16: bool) -> dict[str, Held]:
    tensors = [as_tensor(name, call.frame.values.get(name)) for name in names]
    inputs = [part for x in tensors for part in (rows_of(x), *levels_of(x))]
    depths = tuple(len(levels_of(x)) for x in tensors)
    call.call_in_order(_write, inputs, path=path, depths=depths, overwrite=overwrite, as_fp16=as_fp16)
    return {}


@g.host_function
def _write(
    token: Array, *arrays: Array, path: str, depths: Sequence[int], overwrite: bool, as_fp16: bool
) -> list[Array]:
    if not overwrite and as_path(path).exists():
        raise Origin(path).error("cannot save here: the file exists, and overwrite is False")
    remaining, records = iter(arrays), []
    for depth in depths:
        rows, *levels = islice(remaining, 1 + depth)
        records.append(TensorRecord(rows.astype(np.float16) if as_fp16 else rows, [each.tolist() for each in levels]))
    folders.write_files({as_path(path): records})
    return [token]


@program_operator("-> Out", reads="", has_effects=True, reaches_outside=True)
def load(call: Call, *, file_path: str, seek: Long = -1) -> dict[str, Held]:
    g.require(seek == -1, "seek, which loads the share of a parameter server, is not supported")
    return load_combine(call, file_path=file_path)  # type: ignore[no-any-return]


@program_operator("-> Out[]", reads="", has_effects=True, reaches_outside=True)
def load_combine(call: Call, *, file_path: str) -> dict[str, Held]:
    wanted = _expected(call.op, call.frame.blocks)
    outputs: list[tuple[Sequence[int | None], str]] = []
    for each in wanted:
        outputs.append(([None if size < 0 else size for size in each.shape], each.dtype))
        outputs += [([None], "int64")] * each.depth
    results = call.call_in_order(_read, [], outputs, path=file_path, wanted=tuple(map(tuple, wanted)))
    remaining = iter(results)
    return {each.name: with_levels(next(remaining), list(islice(remaining, each.depth))) for each in wanted}


def expected_of_files(blocks: Blocks) -> Iterator[object]:
    """What a trace takes from declarations and files, and so what a cached plan depends on."""
    return (_expected(op, blocks) for block in blocks.all for op in block.ops if _is_scripts_load(op))


def _is_scripts_load(op: OpDesc) -> bool:
    return op.type in _LOADS and op.origin.line is not None and "file_path" in op.attrs


def _expected(op: OpDesc, blocks: Blocks) -> list[_Expected]:
    """The outputs as they are declared. For one with no shape, the file is asked for its dtype, rank and depth."""
    declared = {name: var for block in reversed(blocks.all) for name, var in block.vars.items()}
    variables = [declared[name] for name in op.output_names()]
    if not all(var.shape for var in variables):
        records = folders.read_records(as_path(op.attrs["file_path"].value), variables)
        variables = [var if var.shape else _like(var, record) for var, record in zip(variables, records)]
    return [_Expected(var.name, NUMPY_TYPES[var.dtype].name, var.shape, var.lod_level) for var in variables]


def _like(var: VarDesc, record: TensorRecord) -> VarDesc:
    array = record.array
    return replace(var, dtype=ELEMENT_TYPES[array.dtype], shape=(-1,) * array.ndim, lod_level=len(record.offsets))


@g.host_function
def _read(token: Array, *, path: str, wanted: Sequence[tuple[str, str, tuple[int, ...], int]]) -> list[Array]:
    variables = [
        VarDesc(name, dtype=ELEMENT_TYPES[np.dtype(dtype)], shape=shape, lod_level=depth)
        for name, dtype, shape, depth in wanted
    ]
    results = [token]
    for var, record in zip(variables, folders.read_records(as_path(path), variables)):
        if len(record.offsets) != var.lod_level:
            found = f"the file has {len(record.offsets)} levels of offsets, but its lod_level is {var.lod_level}"
            raise Origin(path).error(f"cannot load {var.name}: {found}")
        results += [record.array, *(np.array(level, np.int64) for level in record.offsets)]
    return results
