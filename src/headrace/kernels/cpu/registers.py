"""Work on many registers at once: the tile in which every matmul and convolution multiplies, and transposition."""

from collections.abc import Callable, Sequence

from headrace.kernels.expressions import Const, Element, Expr, Variable, apply
from headrace.kernels.statements import Assign, Block, If, Lanes, Statement, TransposeLanes
from headrace.sizes import Size, Symbol

LANE = Symbol("lane")


def register_tile(
    factors: Sequence[Expr],
    weights: Sequence[Expr],
    sum_at: Callable[[int, int], Element],
    each_term: Callable[[Block], Block],
    lanes: int,
    accumulate: Expr | None = None,
    multiply: str = "multiply",
) -> Statement:
    """Sums the product of each scalar factor with each vector of weights, which run along LANE.

    Where `accumulate` holds it adds to what `sum_at` has. That rounds far less than one long running sum would.
    """
    dtype = weights[0].dtype
    cells = [(row, vector) for vector in range(len(weights)) for row in range(len(factors))]
    cells.sort(key=lambda cell: cell[len(factors) < len(weights)])  # so that few of the operands are live at once
    totals = [Variable(f"total{row}_{vector}", dtype, lanes) for row, vector in cells]
    sums = [sum_at(*cell) for cell in cells]
    products = [
        apply(f"{multiply}_add", factors[row], weights[vector], total) for (row, vector), total in zip(cells, totals)
    ]
    store: Statement = Assign(sums, totals)
    if accumulate is not None:
        store = If(accumulate, [Assign(sums, [apply("add", *pair) for pair in zip(sums, totals)])], [store])
    clear = Assign(totals, [Const(0, dtype)] * len(cells))
    return Lanes(LANE, 0, lanes, [clear, *each_term([Assign(totals, products)]), store])


def turned_over(loads: Sequence[Expr], along: Symbol, start: Size, stores: Sequence[Element]) -> Block:
    """Transposes a square: each load runs `along` from `start`, and lane `i` of each goes to store `i`, along LANE."""
    lanes = len(loads)
    rows = [Variable(f"square{row}", loads[0].dtype, lanes) for row in range(lanes)]
    return [
        Lanes(along, start, lanes, [Assign(rows, loads)]),
        TransposeLanes(rows),
        Lanes(LANE, 0, lanes, [Assign(stores, rows)]),
    ]
