"""Regrouping a batch: into time steps, by a table that ranks its sequences by length; or in two, by a mask."""

from headrace.fluid import unique_name
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arrays import ARRAY, temporary_like
from headrace.fluid.layers.blocks import check_variable, declare_like
from headrace.program.desc import VarType

__all__ = ["reorder_lod_tensor_by_rank"]

TABLE = VarType.LOD_RANK_TABLE


def any_rows(x: Variable) -> tuple[int, ...]:
    """The declared shape of a selection of the rows of `x`."""
    return (-1, *x.shape[1:]) if x.shape else ()


def declare_steps(x: Variable, name: str) -> Variable:
    """An array for the time steps of `x`."""
    return declare_like(x, name, type=ARRAY, shape=any_rows(x), lod_level=max(x.lod_level - 1, 0))


def lod_rank_table(x: Variable, level: int = 0) -> Variable:
    """The sequences at that level of `x`, longest first."""
    check_variable(x, "lod_rank_table: x")
    helper = LayerHelper("lod_rank_table")
    table = helper.create_variable(name=unique_name.generate("lod_rank_table"), type=TABLE)
    return helper.emit("lod_rank_table", {"X": x}, into={"Out": table}, level=level)


def max_sequence_len(rank_table: Variable) -> Variable:
    """The length of the longest sequence, as an int64 of shape [1]."""
    check_variable(rank_table, "max_sequence_len: rank_table", TABLE)
    helper = LayerHelper("max_seqence_len")  # as Fluid spells it
    out = temporary_like(helper, rank_table, shape=[1], dtype="int64")
    return helper.emit("max_sequence_len", {"RankTable": rank_table}, into={"Out": out})


def lod_tensor_to_array(x: Variable, table: Variable) -> Variable:
    """An array that has at position t the item t of every sequence that is long enough, in the table's order."""
    check_variable(x, "lod_tensor_to_array: x")
    check_variable(table, "lod_tensor_to_array: table", TABLE)
    helper = LayerHelper("lod_tensor_to_array")
    array = declare_steps(x, unique_name.generate("lod_tensor_to_array"))
    return helper.emit("lod_tensor_to_array", {"X": x, "RankTable": table}, into={"Out": array})


def array_to_lod_tensor(x: Variable, table: Variable) -> Variable:
    """The opposite of `lod_tensor_to_array`."""
    check_variable(x, "array_to_lod_tensor: x", ARRAY)
    check_variable(table, "array_to_lod_tensor: table", TABLE)
    helper = LayerHelper("array_to_lod_tensor")
    out = temporary_like(helper, x, shape=any_rows(x), lod_level=x.lod_level + 1)
    return helper.emit("array_to_lod_tensor", {"X": x, "RankTable": table}, into={"Out": out})


def shrink_memory(x: Variable, i: Variable, table: Variable) -> Variable:
    """The first rows or sequences of `x`: one for each sequence in the table that is longer than `i`."""
    check_variable(x, "shrink_memory: x")
    check_variable(table, "shrink_memory: table", TABLE)
    helper = LayerHelper("shrink_memory")
    out = temporary_like(helper, x, shape=any_rows(x))
    return helper.emit("shrink_rnn_memory", {"X": x, "I": i, "RankTable": table}, into={"Out": out})


def reorder_lod_tensor_by_rank(x: Variable, rank_table: Variable) -> Variable:
    """The sequences of `x`, or its rows if it has none, in the order of the table."""
    check_variable(x, "reorder_lod_tensor_by_rank: x")
    check_variable(rank_table, "reorder_lod_tensor_by_rank: rank_table", TABLE)
    helper = LayerHelper("reorder_lod_tensor_by_rank")
    inputs = {"X": x, "RankTable": rank_table}
    return helper.emit("reorder_lod_tensor_by_rank", inputs, into={"Out": temporary_like(helper, x)})


def split_lod_tensor(input: Variable, mask: Variable, level: int = 0) -> tuple[Variable, Variable]:
    """The rows, or the sequences at that level, where `mask` is true; and the others."""
    check_variable(input, "split_lod_tensor: input")
    helper = LayerHelper("split_lod_tensor")
    chosen, others = (temporary_like(helper, input, shape=any_rows(input)) for _ in range(2))
    outputs = {"OutTrue": chosen, "OutFalse": others}
    helper.append_op("split_lod_tensor", {"X": input, "Mask": mask}, outputs, {"level": level})
    return chosen, others


def merge_lod_tensor(in_true: Variable, in_false: Variable, x: Variable, mask: Variable, level: int = 0) -> Variable:
    """The opposite of `split_lod_tensor`, of which `x` was the input."""
    check_variable(in_true, "merge_lod_tensor: in_true")
    helper = LayerHelper("merge_lod_tensor")
    inputs = {"X": x, "Mask": mask, "InTrue": in_true, "InFalse": in_false}
    out = temporary_like(helper, in_true, shape=any_rows(in_true))
    return helper.emit("merge_lod_tensor", inputs, into={"Out": out}, level=level)
