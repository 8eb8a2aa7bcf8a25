"""What the control-flow layers share. Outputs of their operators are declared here, and not inferred."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from headrace.errors import user_line
from headrace.fluid.framework import Block, Variable, convert_dtype, default_main_program
from headrace.program.desc import VarType

Body = TypeVar("Body")


@contextmanager
def nested_block() -> Iterator[Block]:
    """Layers append to a new block inside the current one. An exception discards it."""
    program = default_main_program()
    block = program._create_block()
    try:
        yield block
    except BaseException:
        program._discard_blocks(block.idx)
        raise
    finally:
        program.current_block_idx = block.parent_idx


@contextmanager
def around(block: Block) -> Iterator[Block]:
    """Layers append to the block that encloses `block`."""
    program, previous = block.program, block.program.current_block_idx
    program.current_block_idx = block.parent_idx
    try:
        yield program.current_block()
    finally:
        program.current_block_idx = previous


def append_block_op(
    op_type: str, body: Block, inputs: dict[str, Any], outputs: dict[str, Any], scopes_slot: str, **attrs: Any
) -> None:
    """Append, to the block around `body`, the operator that runs it."""
    with around(body) as parent:
        scopes = parent.create_var(type=VarType.STEP_SCOPES)
        parent.append_op(op_type, inputs, outputs | {scopes_slot: scopes}, {"sub_block": body, **attrs})


def declare_like(like: Variable, name: str | None = None, **changes: Any) -> Variable:
    """A variable of the current block, declared as `like` is except for `changes`."""
    fields = {"type": like.type, "shape": like.shape, "dtype": like.dtype, "lod_level": like.lod_level}
    return default_main_program().current_block().create_var(name=name, **fields | changes)


def check_variable(given: Any, argument: str, type: VarType = VarType.LOD_TENSOR) -> None:
    """Raise TypeError unless `given` is a variable of that type."""
    if not isinstance(given, Variable) or given.type != type:
        found = f"{given.name}, a {given.type.name}" if isinstance(given, Variable) else given.__class__.__name__
        raise TypeError(f"{user_line()}: {argument} must be a {type.name} Variable, got {found}")


def check_scalar(given: Any, argument: str, dtypes: Sequence[str] = ("bool",)) -> None:
    """Raise TypeError unless `given` is a variable that can hold just one number, of one of those dtypes."""
    check_variable(given, argument)
    if convert_dtype(given.dtype) not in dtypes or any(size not in (1, -1) for size in given.shape):
        found = f"{given.name} is {convert_dtype(given.dtype)}{list(given.shape)}"
        raise TypeError(f"{user_line()}: {argument} must be one {' or '.join(dtypes)}, but {found}")


def check_callable(given: Any, argument: str) -> None:
    if not callable(given):
        raise TypeError(f"{user_line()}: {argument} must be a function, got {type(given).__name__}")


def opened(body: Body | None, method: str, guard: str) -> Body:
    """`body`, which is None unless the `with` statement `guard` is running."""
    if body is None:
        raise user_line().error(f"{method} can only be called inside `with {guard}`")
    return body


def one_or_list(variables: list[Variable]) -> Variable | list[Variable]:
    return variables[0] if len(variables) == 1 else list(variables)
