"""Printing a program like code, and finding its operators."""

from collections.abc import Callable, Iterable
from typing import TextIO

from headrace.fluid.framework import Block, Operator, Parameter, Program, Variable
from headrace.fluid.missing import missing_names


def variable_to_code(var: Variable) -> str:
    kind = ("trainable " * var.trainable + "parameter") if isinstance(var, Parameter) else "var"
    text = f"{'persist ' * var.persistable}{kind} {var.name} : fluid.{var.type!s}"
    if var.type in (type(var.type).LOD_TENSOR, type(var.type).SELECTED_ROWS):
        text += f".shape{var.shape}.astype({var.dtype!s})"
    return text


def op_to_code(op: Operator, skip_op_callstack: bool = True) -> str:
    def slots(names: list[str], variables: Callable[[str], list[str]]) -> str:
        return "{" + ", ".join(f"{name}={variables(name)}" for name in names) + "}"

    def shown(value: object) -> object:
        return f"block[{value.idx}]" if isinstance(value, Block) else value

    names = sorted(name for name in op.attr_names if not (skip_op_callstack and name == "op_callstack"))
    attributes = "".join(f", {name} = {shown(op.attr(name))}" for name in names)
    return f"{slots(op.output_names, op.output)} = {op.type}(inputs={slots(op.input_names, op.input)}{attributes})"


def block_to_code(block: Block, block_idx: int, fout: TextIO | None = None, skip_op_callstack: bool = False) -> None:
    variables = (f"    {variable_to_code(block.vars[name])}" for name in sorted(block.vars))
    ops = (f"    {op_to_code(op, skip_op_callstack)}" for op in block.ops)
    print(f"{{ // block {block_idx}", *variables, "", *ops, "}", sep="\n", file=fout)


def program_to_code(prog: Program, fout: TextIO | None = None, skip_op_callstack: bool = True) -> None:
    """Print a line for each variable and operator, to `fout` or the standard output."""
    for block in prog.blocks:
        block_to_code(block, block.idx, fout, skip_op_callstack)


def delete_ops(block: Block, ops: Iterable[Operator]) -> None:
    """Those that the block lacks are passed over."""
    for op in list(ops):
        if op in block.ops:
            block._remove_op(block.ops.index(op))


def find_op_by_input_arg(block: Block, arg_name: str) -> int:
    """The index of the first operator that reads the variable, or -1."""
    return min((index for index, op in enumerate(block.ops) if arg_name in op.input_arg_names), default=-1)


def find_op_by_output_arg(block: Block, arg_name: str, reverse: bool = False) -> int:
    """The index of the first operator that writes the variable, or with `reverse` the last, or -1."""
    writers = [index for index, op in enumerate(block.ops) if arg_name in op.output_arg_names] or [-1]
    return writers[-1 if reverse else 0]


__getattr__ = missing_names("paddle.fluid.transpiler.details.program_utils")
