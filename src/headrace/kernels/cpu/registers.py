"""Work on many registers at once: the tile in which every matmul and convolution multiplies, and transposition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from headrace.kernels.expressions import INT64, Apply, Const, Element, Expr, Variable, apply, substitute
from headrace.kernels.nests import LANE
from headrace.kernels.statements import Assign, Block, Hold, If, Lanes, Loop, TransposeLanes
from headrace.sizes import Size, Symbol


@dataclass(frozen=True)
class Products:
    """What a tile adds to its sums, for a term or for several."""

    one: Block
    several: Block
    together: int
    """How many terms `several` takes, from the one in hand."""

    def over(self, term: Symbol, start: Size, stop: Size, beside: Block = ()) -> Block:
        """`beside` runs in each pass of the main loop."""
        whole = stop - (stop - start) % self.together
        return [Loop(term, start, whole, [*beside, *self.several], self.together), *self.singly(term, whole, stop)]

    def singly(self, term: Symbol, start: Size, stop: Size) -> Block:
        return [] if start == stop else [Loop(term, start, stop, self.one)]


def register_tile(
    factors: Sequence[Expr],
    weights: Sequence[Expr],
    sum_at: Callable[[int, int], Element],
    each_term: Callable[[Products], Block],
    lanes: int,
    accumulate: Expr | None = None,
    multiply: str = "multiply",
    along: tuple[Symbol, int] = (LANE, 1),
) -> Block:
    """Sums the product of each scalar factor with each vector of weights, which run along LANE.

    Where `accumulate` holds it adds to what `sum_at` has. That rounds far less than one long running sum would.
    `along` may give the term, and how many to take in a pass: a vector of each factor, used a lane at a time.
    """
    dtype, narrow, (term, together) = sum_at(0, 0).dtype, weights[0].dtype, along
    cells = [(row, vector) for vector in range(len(weights)) for row in range(len(factors))]
    if together == 1 and len(factors) >= len(weights):
        cells.sort()  # so that few of the operands are live at once
    totals = [Variable(f"total{row}_{vector}", dtype, lanes) for row, vector in cells]
    sums = [sum_at(*cell) for cell in cells]

    def in_lanes(*block: Assign | If) -> Block:
        return [Lanes(LANE, 0, lanes, block)]

    def add(factors: Sequence[Expr], weights: Sequence[Expr]) -> Block:
        pairs = ((factors[row], weights[vector]) for row, vector in cells)
        return in_lanes(Assign(totals, [apply(f"{multiply}_add", *pair, total) for pair, total in zip(pairs, totals)]))

    several = one = add(factors, weights)
    if together > 1:
        rows = [Variable(f"factor{row}", narrow, together) for row in range(len(factors))]
        ahead = [
            [Variable(f"weight{lane}_{n}", narrow, lanes) for n in range(len(weights))] for lane in range(together)
        ]
        loads = [Assign(each, substitute(weights, {term: term + lane})) for lane, each in enumerate(ahead)]
        several = [*in_lanes(*loads), Lanes(term, term, together, [Assign(rows, factors)])]
        # A core that runs in order stalls at each run of loads, and LLVM would spread them out.
        several.append(Hold([*chain(*ahead), *rows]))
        for lane in range(together):
            chosen = [Apply("lane", (row, Const(lane, INT64)), narrow) for row in rows]
            several += add(chosen, ahead[lane])

    store: Assign | If = Assign(sums, totals)
    if accumulate is not None:
        store = If(accumulate, [Assign(sums, [apply("add", *pair) for pair in zip(sums, totals)])], [store])
    clear = Assign(totals, [Const(0, dtype)] * len(cells))
    return [*in_lanes(clear), *each_term(Products(one, several, together)), *in_lanes(store)]


def turned_over(loads: Sequence[Expr], along: Symbol, start: Size, stores: Sequence[Element]) -> Block:
    """Transposes a square: each load runs `along` from `start`, and lane `i` of each goes to store `i`, along LANE."""
    lanes = len(loads)
    rows = [Variable(f"square{row}", loads[0].dtype, lanes) for row in range(lanes)]
    return [
        Lanes(along, start, lanes, [Assign(rows, loads)]),
        TransposeLanes(rows),
        Lanes(LANE, 0, lanes, [Assign(stores, rows)]),
    ]
