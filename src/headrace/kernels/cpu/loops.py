"""Pieces that the CPU schedules share: dividing work into tasks, and loops over lanes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from headrace.kernels.expressions import DType, is_less, walk
from headrace.kernels.group import Group, Range, points, share
from headrace.kernels.nests import decode
from headrace.kernels.statements import TASK, Block, If, Lanes, Loop
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, ceil_div, clamp, largest, smallest, total

LINE_BYTES = 64
_TASKS_FOR_A_THREAD = 4


def grain(target: Target) -> int:
    """The least work that is worth handing to another thread: a few microseconds."""
    return 2000 * target.vector_bytes


def task_count(work: Size, target: Target) -> Size:
    """A task for each thread, and up to four if they stay long, so that a delayed thread holds up little."""
    most = _TASKS_FOR_A_THREAD if target.threads > 1 else 1
    per_thread = clamp(work // (grain(target) * 32 * target.threads), 1, most)
    return clamp(work // grain(target), 1, target.threads) * per_thread


def evenly(tasks: Size, most: Size, target: Target) -> Size:
    """At most `most` tasks, and if there are more than threads, the same number for each."""
    tasks = clamp(tasks, 1, most)
    return largest(smallest(tasks, target.threads), tasks // target.threads * target.threads)


def even_parts(count: Size, most: Size, target: Target) -> Size:
    """A number of parts that shares out `count` things nearly evenly, and divides a round of tasks."""
    tasks = _TASKS_FOR_A_THREAD * target.threads
    choices = [parts for parts in range(1, tasks + 1) if tasks % parts == 0]
    if isinstance(count, int):
        choices = [parts for parts in choices if parts == 1 or -count % parts * 5 <= count]
    return 1 + total((more - fewer) * clamp(most - more + 1, 0, 1) for fewer, more in pairwise(choices))


def lanes_for(group: Group, target: Target) -> int:
    """As many as fit a vector of the widest floats in the group, its totals aside. Integers are mostly indices."""
    floats = [target.lanes(expr.dtype) for expr in walk(group.targets + group.values) if expr.dtype.kind == "f"]
    return min(floats, default=target.vector_bytes // 4)


def spread(ranges: Sequence[Range], tasks: Size, body: Block) -> tuple[Block, Size]:
    """Run `body` at each point of `ranges`, a run of them in each task. Also gives how many tasks that takes."""
    if not ranges:
        return body, 1
    tasks, point = clamp(tasks, 1, points(ranges)), Symbol("point", points(ranges))
    return [Loop(point, *share(points(ranges), TASK, tasks), [*decode(point, ranges), *body])], tasks


def in_lanes(
    symbol: Symbol, start: Size, stop: Size, width: int, leftover: Size, body: Callable[[int], Block]
) -> Block:
    """Cover `range(start, stop)` with `body(lanes)`, `width` lanes at a time.

    What remains is nothing or `leftover`. If that is a constant, one narrower vector takes it; so no lane is masked.
    """
    first = Symbol(f"{symbol}_first")
    whole = stop if leftover == 0 else stop - (stop - start) % width
    block: Block = (
        [] if whole == start else [Loop(first, start, whole, [Lanes(symbol, first, width, body(width))], width)]
    )
    if not isinstance(leftover, int):
        return [*block, Loop(first, whole, stop, [Lanes(symbol, first, 1, body(1))])]
    if leftover == 0 or whole == stop:
        return block
    rest: Block = [Lanes(symbol, whole, leftover, body(leftover))]
    return [*block, *(rest if stop - whole == leftover else [If(is_less(whole, stop), rest)])]


def over_range(lane: Range, width: int, body: Callable[[int], Block]) -> Block:
    return in_lanes(lane.symbol, 0, lane.extent, width, lane.extent % width, body)


def in_pieces(lane: Range, length: int, width: int, body: Callable[[int], Block]) -> tuple[list[Range], Block]:
    """Cut a range up for tasks to share. Gives the range of pieces, if there are several, and one piece's code."""
    if isinstance(lane.extent, int) and lane.extent <= length:
        return [], over_range(lane, width, body)
    piece = Range.named("piece", ceil_div(lane.extent, length))
    start = piece.symbol * length
    return [piece], in_lanes(
        lane.symbol, start, smallest(start + length, lane.extent), width, lane.extent % width, body
    )


def covering(lane: Range, width: int, body: Block, start: Size = 0, stop: Size | None = None) -> Block:
    """For a `body` that may run twice: whole vectors of a range of constant extent, the last moved back to fit."""
    assert isinstance(lane.extent, int)
    width, first = min(width, lane.extent), Symbol(f"{lane.symbol}_first")
    if width == lane.extent:
        return [Lanes(lane.symbol, 0, width, body)]
    stop = lane.extent if stop is None else stop
    fits = start % width == 0 and lane.extent % width == 0
    lanes = Lanes(lane.symbol, first if fits else smallest(first, lane.extent - width), width, body)
    return [Loop(first, start, stop, [lanes], width)]


def off_crowding(count: int, dtype: DType) -> int:
    """At least `count` elements, on an odd number of cache lines. Rows that far apart use every set of a cache."""
    line = LINE_BYTES // dtype.itemsize
    return (-(-count // line) | 1) * line
