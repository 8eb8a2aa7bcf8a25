"""The startup operators of growing tables, which take the place of those that would fill a tensor."""

import zlib
from collections.abc import Mapping
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Block, Operator, Variable, convert_dtype
from headrace.ops.growing_tables import MAKE_TABLE

_NORMALS = {"gaussian_random": "normal", "truncated_gaussian_random": "truncated_normal"}


def make_table(var: Variable, block: Block, op_type: str, attrs: Mapping[str, Any]) -> Operator:
    """With no seed, its name gives one. Every server and rank must find the same first values."""
    if convert_dtype(var.dtype) not in ("float32", "float64"):
        raise user_line().error(f"a growing table holds float32 or float64, not {convert_dtype(var.dtype)}")
    seed = attrs.get("seed") or zlib.crc32(var.name.encode(errors="backslashreplace"))
    if op_type == "fill_constant":
        return _maker(var, block, 0, {}, shift=attrs["value"])
    if op_type in _NORMALS:
        return _maker(
            var, block, 0, {}, distribution=_NORMALS[op_type], shift=attrs["mean"], scale=attrs["std"], seed=seed
        )
    if op_type == "uniform_random":
        if attrs.get("diag_num"):
            raise user_line().error("a growing table has no diagonal, so diag_num is not supported")
        low, high = attrs["min"], attrs["max"]
        return _maker(var, block, 0, {}, distribution="uniform", shift=low, scale=high - low, seed=seed)
    rows = block.create_var(name=f"{var.name}@FIRST_ROWS", shape=var.shape, dtype=var.dtype)
    block._prepend_op(op_type, {}, {"Out": rows}, attrs)
    return _maker(var, block, 1, {"Rows": rows})


def make_state(var: Variable, table: Variable, block: Block, value: float) -> Operator:
    """Have the startup `block` give each row of `table` some state beside it."""
    return _maker(
        block._clone_variable(var), block, len(block.ops), {"Beside": block._clone_variable(table)}, shift=value
    )


def _maker(var: Variable, block: Block, position: int, inputs: Mapping[str, Variable], **attrs: Any) -> Operator:
    declared = {"name": var.name, "shape": var.shape, "dtype": var.dtype}
    return block._insert_op(position, MAKE_TABLE, inputs, {"Out": var}, declared | attrs)
