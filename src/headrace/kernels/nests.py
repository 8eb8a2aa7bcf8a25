"""Pieces that the schedules for every kind of device share."""

from collections.abc import Sequence

from headrace.kernels.expressions import Const, Expr, Reduction, Variable, apply, indices_in
from headrace.kernels.group import Range, coordinates
from headrace.kernels.statements import Assign, Block, Loop, let
from headrace.sizes import Size, Symbol, stride_along

LANE = Symbol("lane")


def decode(position: Size, ranges: Sequence[Range]) -> Block:
    return [let(symbol, coordinate) for symbol, coordinate in coordinates(position, ranges).items()]


def nest(ranges: Sequence[Range], body: Block) -> Block:
    for each in reversed(ranges):
        body = [Loop(each.symbol, 0, each.extent, body)]
    return body


def strides_of(expr: Expr, along: Range) -> list[Size | None]:
    return [stride_along(index, along.symbol) for index in indices_in([expr])]


def is_contiguous(expr: Expr, along: Range) -> bool:
    return all(stride in (0, 1) for stride in strides_of(expr, along))


def accumulators(reductions: Sequence[Reduction], lanes: int) -> tuple[list[Variable], Assign, Assign]:
    """Variables for the reductions, the statement that clears them and the one that takes in a term."""
    totals = [Variable(f"total{number}x{lanes}", each.dtype, lanes) for number, each in enumerate(reductions)]
    clear = Assign(totals, [Const(each.identity, each.dtype) for each in reductions])
    return (
        totals,
        clear,
        Assign(totals, [apply(each.combiner, total, each.term) for total, each in zip(totals, reductions)]),
    )
