"""Running one block or another, by the value of a variable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Block, Variable, convert_dtype
from headrace.fluid.layers.blocks import (
    append_block_op,
    around,
    check_callable,
    check_scalar,
    check_variable,
    declare_like,
    nested_block,
)
from headrace.fluid.layers.logic import equal, logical_and, logical_not
from headrace.fluid.layers.tensor import assign, cast, fill_constant
from headrace.fluid.layers.utils import assert_same_structure, map_structure
from headrace.program.nesting import outer_reads, outer_writes

__all__ = ["Switch", "case", "cond", "switch_case"]

Branch = Callable[[], Any]


class ConditionalBlock:
    """A block that runs if its one input is true or, without `is_scalar_condition`, if no input is empty."""

    def __init__(self, inputs: Sequence[Variable], is_scalar_condition: bool = False, name: str | None = None) -> None:
        for each in inputs:
            (check_scalar if is_scalar_condition else check_variable)(each, "the condition")
        self.inputs, self.is_scalar_condition = inputs, is_scalar_condition

    @contextmanager
    def block(self) -> Iterator[Block]:
        """The layers called in this `with` statement are the block."""
        with nested_block() as body:
            yield body
            inputs = {"Cond": self.inputs, "Input": outer_reads(body._desc)}
            outputs = {"Out": outer_writes(body._desc)}
            is_scalar = self.is_scalar_condition
            append_block_op("conditional_block", body, inputs, outputs, "Scope", is_scalar_condition=is_scalar)


class Switch:
    """Runs the block of the first case that is true. The blocks leave their results in outer variables."""

    def __init__(self, name: str | None = None) -> None:
        self._is_open = False
        self._none_so_far: Variable | None = None

    def __enter__(self) -> "Switch":
        self._is_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False

    def case(self, condition: Variable) -> AbstractContextManager[Block]:
        """A block that runs if `condition` is true and no earlier one was."""
        if not self._is_open:
            raise user_line().error("case can only be called inside `with Switch() as switch`")
        check_scalar(condition, "Switch.case: condition")
        earlier, self._none_so_far = self._none_so_far, logical_not(condition)
        if earlier is not None:
            self._none_so_far = logical_and(earlier, self._none_so_far)
            condition = logical_and(earlier, condition)
        return ConditionalBlock([condition], is_scalar_condition=True).block()

    def default(self) -> AbstractContextManager[Block]:
        """A block that runs if no case was true."""
        if self._none_so_far is None:
            raise user_line().error("Switch.default must follow at least one case")
        return ConditionalBlock([self._none_so_far], is_scalar_condition=True).block()


def _branch(pred: Variable, function: Branch) -> Any:
    """What `function` returns, in variables outside its block."""

    def exported(var: Variable) -> Variable:
        if not isinstance(var, Variable):
            raise TypeError(f"{user_line()}: a branch must return Variables or None, got {type(var).__name__}")
        with around(body):
            copy = declare_like(var)
        return assign(var, copy)

    with ConditionalBlock([pred], is_scalar_condition=True).block() as body:
        results = function()
        return None if results is None else map_structure(exported, results)


def _select(mask: Variable, if_false: Variable, if_true: Variable) -> Variable:
    if if_false.dtype != if_true.dtype:
        dtypes = f"{convert_dtype(if_true.dtype)} and {convert_dtype(if_false.dtype)}"
        raise user_line().error(f"cond: the branches must return the same dtypes, got {dtypes}")
    shape = if_false.shape
    if len(shape) == len(if_true.shape):
        shape = tuple(size if size == other else -1 for size, other in zip(shape, if_true.shape))
    out = declare_like(if_false, shape=shape)
    out.block.append_op("select_input", {"X": [if_false, if_true], "Mask": mask}, {"Out": out})
    return out


def cond(pred: Variable, true_fn: Branch | None = None, false_fn: Branch | None = None, name: str | None = None) -> Any:
    """`true_fn()` if `pred` else `false_fn()`. Both are called now, to build blocks, of which one will run."""
    check_scalar(pred, "cond: pred")
    for argument, function in {"true_fn": true_fn, "false_fn": false_fn}.items():
        if function is not None:
            check_callable(function, f"cond: {argument}")
    if_true = None if true_fn is None else _branch(pred, true_fn)
    if_false = None if false_fn is None else _branch(logical_not(pred), false_fn)
    if if_true is None and if_false is None:
        return None
    if if_true is None or if_false is None:
        raise user_line().error("cond: one branch returns a result and the other returns None")
    try:
        assert_same_structure(if_true, if_false, check_types=False)
    except ValueError as error:
        raise user_line().error(f"cond: the branches must return alike, but {error}") from None
    return map_structure(partial(_select, cast(pred, "int32")), if_false, if_true)


def _check_pairs(pairs: Any, argument: str) -> None:
    if not isinstance(pairs, list | tuple) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"{user_line()}: {argument} must be a list of 2-tuples")
    if not pairs:
        raise user_line().error(f"{argument} is empty")
    for _, function in pairs:
        check_callable(function, f"{argument}: each branch")


def _chained(pairs: Sequence[tuple[Variable, Branch]], default: Branch) -> Any:
    check_callable(default, "default")
    for pred, function in reversed(pairs):
        default = partial(cond, pred, function, default)
    return default()


def case(
    pred_fn_pairs: Sequence[tuple[Variable, Branch]], default: Branch | None = None, name: str | None = None
) -> Any:
    """The result of the first function whose predicate is true; failing that of `default`, or of the last function."""
    _check_pairs(pred_fn_pairs, "case: pred_fn_pairs")
    if default is None:
        *pred_fn_pairs, (_, default) = pred_fn_pairs
    return _chained(pred_fn_pairs, default)


def switch_case(
    branch_index: Variable,
    branch_fns: Mapping[int, Branch] | Sequence[tuple[int, Branch]] | Sequence[Branch],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """The result of the function with that number; failing that of `default`, or of the highest-numbered one."""
    check_scalar(branch_index, "switch_case: branch_index", ["uint8", "int32", "int64"])
    pairs: Any = list(branch_fns.items()) if isinstance(branch_fns, Mapping) else branch_fns
    if isinstance(pairs, list | tuple) and all(map(callable, pairs)):
        pairs = list(enumerate(pairs))
    _check_pairs(pairs, "switch_case: branch_fns")
    numbers = [number for number, _ in pairs]
    if not all(isinstance(number, int) for number in numbers):
        raise TypeError(f"{user_line()}: switch_case: branches must be numbered with ints, got {numbers}")
    if len(set(numbers)) < len(numbers):
        raise user_line().error(f"switch_case: each branch needs a number of its own, got {numbers}")
    if default is None:
        *pairs, (_, default) = sorted(pairs)
    index = branch_index if convert_dtype(branch_index.dtype) == "int64" else cast(branch_index, "int64")
    tests = [(equal(index, fill_constant([1], "int64", number)), branch) for number, branch in pairs]
    return _chained(tests[::-1], default)  # the order in which Fluid builds them, and so numbers their parameters
