"""Sequences and selected rows as plain arrays: beside `x` there are `x:0` and `x:1`, or `x:rows` and `x:height`."""

import numpy as np

from headrace import graph as g
from headrace.execution import Sequences
from headrace.graph import Value
from headrace.ops import make_attribute
from headrace.ops.registry import Operator, parse_slots
from headrace.ops.samples import Cut, Selection
from headrace.ops.values import Ragged, SelectedRows
from headrace.program.desc import OpDesc


def is_part(name):
    return ":" in name


def parts_of(name, spec):
    if isinstance(spec, Cut):
        return {f"{name}:{n}": np.cumsum([0, *lengths], dtype=np.int64) for n, lengths in enumerate(spec.lengths)}
    if isinstance(spec, Selection):
        return {f"{name}:rows": np.array(spec.rows, np.int64), f"{name}:height": np.array([spec.height], np.int64)}
    return {}


def levels_of(name, arrays):
    return [arrays[f"{name}:{number}"] for number in range(len(arrays)) if f"{name}:{number}" in arrays]


def height_of(name, arrays):
    return arrays[f"{name}:height"].item() if f"{name}:height" in arrays else None


def joined(name, arrays):
    levels = levels_of(name, arrays)
    return Sequences(arrays[name], levels) if levels else arrays[name]


def taken_apart(name, fetched):
    if not isinstance(fetched, Sequences):
        return {name: fetched}
    return {name: fetched.rows} | {f"{name}:{number}": level for number, level in enumerate(fetched.levels)}


def _select(values: Value, rows: Value, *, height: int):
    return SelectedRows(values, rows, height)


def _densify(x: Value | Ragged | SelectedRows):
    return g.scatter_rows(x.values, x.rows, x.height) if isinstance(x, SelectedRows) else x


ADAPTERS = {
    "select": Operator("select", *parse_slots("X Rows -> Out"), _select),
    "densify": Operator("densify", *parse_slots("X -> Out"), _densify),
}
"""Operators for the tests alone, through which selected rows go in and out as tensors."""


def selecting(name, height):
    attrs = {"height": make_attribute("select", "height", height)}
    return OpDesc("select", {"X": [name], "Rows": [f"{name}:rows"]}, {"Out": [name]}, attrs)


def densifying(name):
    return OpDesc("densify", {"X": [name]}, {"Out": [name]})
