"""Loops that run while a condition holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from headrace.arguments import as_list
from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layers.blocks import append_block_op, check_callable, check_scalar, nested_block
from headrace.fluid.layers.tensor import assign
from headrace.fluid.layers.utils import assert_same_structure, flatten, map_structure
from headrace.program.nesting import outer_reads, outer_writes

__all__ = ["While", "while_loop"]


class While:
    """Repeats a block while the variable `cond` is true. The block leaves its results in outer variables."""

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        check_scalar(cond, "While: cond")
        self.cond_var, self.is_test = cond, is_test

    @contextmanager
    def block(self) -> Iterator[None]:
        """The layers called in this `with` statement are the loop's body."""
        with nested_block() as body:
            yield
            condition = self.cond_var.name
            inputs = {"X": [name for name in outer_reads(body._desc) if name != condition], "Condition": condition}
            outputs = {"Out": list(dict.fromkeys([condition, *outer_writes(body._desc)]))}
            append_block_op("while", body, inputs, outputs, "StepScopes", is_test=self.is_test)


def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Sequence[Any]:
    """While `cond(*loop_vars)` is true, overwrite `loop_vars` with `body(*loop_vars)`. Returns `loop_vars`."""
    check_callable(cond, "while_loop: cond")
    check_callable(body, "while_loop: body")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"while_loop takes a list or tuple as loop_vars, got {type(loop_vars).__name__}")
    if not loop_vars:
        raise user_line().error("while_loop: loop_vars is empty")
    going = cond(*loop_vars)
    check_scalar(going, "while_loop: what cond returns")
    with While(going, is_test, name).block():
        # The body may change the lists and dictionaries that it is given, so it gets copies.
        results = body(*map_structure(lambda var: var, loop_vars))
        results = as_list(results)
        try:
            assert_same_structure(results, loop_vars, check_types=False)
        except ValueError as error:
            raise user_line().error(f"while_loop: body must return the like of loop_vars, but {error}") from None
        _assign_together([*flatten(results), cond(*results)], [*flatten(loop_vars), going])
    return loop_vars


def _assign_together(sources: list[Variable], targets: list[Variable]) -> None:
    """As `a, b = b, a` does: a source that would be overwritten before its turn is copied first."""
    overwritten: set[int] = set()
    pairs = []
    for source, target in zip(sources, targets):
        pairs.append((assign(source) if id(source) in overwritten else source, target))
        if source is not target:
            overwritten.add(id(target))
    for source, target in pairs:
        assign(source, target)
