"""Kernels for choosing among the elements of each row. They are scalar loops, with rows shared among tasks."""

from headrace.kernels.cpu.loops import spread, task_count
from headrace.kernels.expressions import INT64, Buffer, Element, Expr, Index, Variable, apply
from headrace.kernels.group import Range
from headrace.kernels.statements import Block, If, Kernel, Let, Loop, assign
from headrace.kernels.target import Target
from headrace.sizes import Size, Symbol, smallest

_ELEMENT_WORK = 32


def _outranks(a: Expr, b: Expr) -> Expr:
    """NaN is above every number."""
    return apply("bitwise_and", apply("invert", apply("less_equal", a, b)), apply("equal", b, b))


def arg_top(values: Buffer, positions: Buffer, rows: Size, length: Size, count: Size, target: Target) -> Kernel:
    """Keeps each row's leaders in order, and inserts every element that beats the last of them."""
    row = Range.named("row", rows)
    candidate, passed, rank = Symbol("candidate"), Symbol("passed"), Symbol("rank")
    place = Variable("place", INT64)
    value = Element(values, row.symbol * length + candidate)

    def leader(at: Size) -> Element:
        return Element(positions, row.symbol * count + at)

    def beats(at: Size) -> Expr:
        return _outranks(value, Element(values, row.symbol * length, offset=leader(at)))

    last = smallest(candidate, count - 1)
    above = last - 1 - passed
    move_down = If(beats(above), [assign(leader(above + 1), leader(above)), assign(place, Index(above))])
    insert: Block = [
        assign(place, Index(last)),
        Loop(passed, 0, last, [move_down]),
        Let(rank, place),
        assign(leader(rank), Index(candidate)),
    ]
    body = [Loop(candidate, 0, count, insert), Loop(candidate, count, length, [If(beats(count - 1), insert)])]
    work = rows * length * _ELEMENT_WORK
    block, tasks = spread([row], task_count(work, target), body)
    return Kernel("arg_top", block, tasks, work)
