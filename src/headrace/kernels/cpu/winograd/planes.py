"""Transformed tensors, with a plane for each pair of points, and the passes that go to and from them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from headrace.kernels.cpu.loops import in_lanes, off_crowding
from headrace.kernels.cpu.winograd.toom_cook import Transform
from headrace.kernels.expressions import Buffer, DType, Element, Expr
from headrace.kernels.statements import Assign, Block, Loop
from headrace.sizes import Size, Symbol, round_up

Point: TypeAlias = Sequence[Size]
Around: TypeAlias = Callable[[Block], Block]
"""Puts loops around a block."""


class Planes:
    """`sets` of planes of `lines` by `width` elements. What is not transformed lies in the first few of each axis."""

    def __init__(self, name: str, dtype: DType, points: Sequence[int], lines: int, width: int, sets: Size = 1) -> None:
        self.width, self.count, self._across = width, points[0] * points[1], points[1]
        self._stride = off_crowding(lines * width, dtype)
        self.buffer = Buffer(name, dtype, sets * self.count * self._stride)

    def in_plane(self, plane: Size, line: Size, column: Size) -> Element:
        return Element(self.buffer, plane * self._stride + line * self.width + column)

    def at(self, point: Point, line: Size, column: Size, chosen_set: Size = 0) -> Element:
        return self.in_plane(chosen_set * self.count + point[0] * self._across + point[1], line, column)


def whole_vectors(symbol: Symbol, count: Size, lanes: int) -> Around:
    """For scratch memory, where there is room for them."""
    return lambda body: in_lanes(symbol, 0, round_up(count, lanes), lanes, 0, lambda _: body)


def transforming(
    transforms: Sequence[Transform],
    at: Callable[[Point], Element],
    each_vector: Around,
    source: tuple[Callable[[Point], Expr], Around] | None = None,
) -> Block:
    """Down and then across, in place. The first pass reads any `source`, in the loops that come with it."""
    (down, across), (read, each_read) = transforms, source or (at, each_vector)
    x, y = Symbol("point_across", across.inputs), Symbol("point_down", down.outputs)
    first = Assign([at((i, x)) for i in range(down.outputs)], down([read((i, x)) for i in range(down.inputs)]))
    second = Assign([at((y, i)) for i in range(across.outputs)], across([at((y, i)) for i in range(across.inputs)]))
    return [Loop(x, 0, across.inputs, each_read([first])), Loop(y, 0, down.outputs, each_vector([second]))]
