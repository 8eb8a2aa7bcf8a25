"""Sending rows or sequences two ways by a mask, and merging them again, as IfElse does."""

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.control.cotangents import gradient_like
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.control.items import Tensor, below, concatenated, grouped, item_count, levels_of, rows_of, take_items
from headrace.ops.values import Held, Ragged


def _flags(mask: Value) -> Value:
    g.require(mask.dtype == g.BOOL and mask.rank > 0, f"the mask must have a boolean for each row, got {mask}")
    return g.reshape(mask, mask.shape[:1])


def _ranks(flags: Value) -> tuple[Value, Value]:
    """How many are true before each, and in all."""
    ones = g.cast(flags, g.INT64)
    return g.cumulative_sum(ones) - ones, g.reduce_sum(ones)


@control_operator(
    "X Mask -> OutTrue OutFalse",
    gradient="merge_lod_tensor InFalse=OutFalse@GRAD InTrue=OutTrue@GRAD Mask X -> Out=X@GRAD",
)
def split_lod_tensor(x: Value | Ragged, mask: Value, *, level: int = 0) -> tuple[Tensor, Tensor]:
    """The rows, or the sequences at `level`, for which the mask is true; and the others."""
    g.require(0 <= level < max(len(levels_of(x)), 1), f"the input has no level {level}")
    items, flags = below(x, level), _flags(mask)
    g.require(g.sizes_equal(item_count(items), flags.size), f"cannot split {item_count(items)} items by {mask}")

    def share(chosen: Value) -> Tensor:
        ranks, total = _ranks(chosen)
        places = g.scatter_rows(g.where(chosen, g.iota(chosen.shape, 0), 0), ranks, g.measure(total))
        return take_items(items, places)

    return share(flags), share(~flags)


@program_operator(
    "X Mask InTrue InFalse -> Out",
    reads="X Mask InTrue InFalse",
    gradient="split_lod_tensor Mask X=Out@GRAD -> OutFalse=InFalse@GRAD OutTrue=InTrue@GRAD",
)
def merge_lod_tensor(call: Call, *, level: int = 0) -> dict[str, Held]:
    """Undoes `split_lod_tensor`. X gives the levels around `level`; as a gradient, also zeros for a missing side."""
    x, flags = call.tensor("X"), _flags(rows_of(call.tensor("Mask")))
    g.require(0 <= level <= len(levels_of(x)), f"the input has no level {level}")
    sides = [
        call.tensor(slot) if call.has_value(slot) else split_lod_tensor(gradient_like(x, {}), flags, level=level)[side]
        for side, slot in enumerate(("InTrue", "InFalse"))
    ]
    counts = list(map(item_count, sides))
    ranks = g.where(flags, _ranks(flags)[0], _ranks(~flags)[0])
    is_there = ranks < g.where(flags, g.as_value(counts[0], g.INT64), counts[1])
    ranks = g.check(ranks, is_there, "a block gave fewer rows than the mask has for it: {position} is missing")
    merged = take_items(concatenated(sides), ranks + g.where(flags, 0, g.as_value(counts[0], g.INT64)))
    return {call.output("Out"): grouped(merged, *levels_of(x)[:level])}
