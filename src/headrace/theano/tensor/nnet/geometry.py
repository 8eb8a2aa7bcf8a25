"""One convolution, on two or three axes, and its two adjoints. Every spelling in Theano's API comes here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.sizes import Shape
from headrace.theano.lowering.traced import apply
from headrace.theano.problems import problem
from headrace.theano.tensor.elemwise import cast
from headrace.theano.tensor.shapes import size_from, sizes_in
from headrace.theano.tensor.type import upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

Border = str | tuple[int, int]


def whole_numbers(given: Any, count: int, least: int, name: str) -> tuple[int, ...]:
    numbers = list(given) if hasattr(given, "__len__") else []
    if len(numbers) != count or not all(isinstance(each, Integral) and int(each) >= least for each in numbers):
        raise problem(ValueError, f"{name} must be {count} integers of at least {least}, got {given!r}")
    return tuple(map(int, numbers))


def _borders(mode: Any, rank: int) -> tuple[Border, ...]:
    if isinstance(mode, str) and mode in ("valid", "half", "full"):
        return (mode,) * rank
    sides = [mode] * rank if isinstance(mode, Integral) else mode
    if not isinstance(sides, list | tuple) or len(sides) != rank:
        raise problem(
            ValueError,
            f"border_mode must be 'valid', 'half', 'full', a width or {rank} widths, got {mode!r}",
            "'half' keeps the size, for odd filters" if mode == "same" else "",
        )
    pairs = (whole_numbers([x, x] if isinstance(x, Integral) else x, 2, 0, "the widths in border_mode") for x in sides)
    return tuple((before, after) for before, after in pairs)


@dataclass(frozen=True)
class Geometry:
    borders: tuple[Border, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    flips: bool
    groups: int

    @classmethod
    def of(
        cls,
        rank: int,
        border_mode: Any,
        subsample: Any = None,
        dilation: Any = None,
        flips: bool = True,
        groups: int = 1,
        unshared: bool = False,
    ) -> Geometry:
        if unshared:
            raise problem(NotImplementedError, "unshared=True is not supported", "use images2neibs and batched_dot")
        strides, dilations = (
            whole_numbers([1] * rank if given is None else given, rank, 1, name)
            for given, name in ((subsample, "subsample"), (dilation, "the dilation"))
        )
        [count] = whole_numbers([groups], 1, 1, "num_groups")
        return cls(_borders(border_mode, rank), strides, dilations, bool(flips), count)

    @property
    def rank(self) -> int:
        return len(self.strides)

    def widths(self, axis: int, taps: Any) -> tuple[Any, Any]:
        """The padding before and after."""
        border, span = self.borders[axis], (taps - 1) * self.dilations[axis] + 1
        if not isinstance(border, str):
            return border
        width = 0 if border == "valid" else span // 2 if border == "half" else span - 1
        return width, width

    def growth(self, axis: int, taps: Any) -> Any:
        """How much longer the result is than the image, at stride 1."""
        return sum(self.widths(axis, taps)) - (taps - 1) * self.dilations[axis]

    def padding(self, filters: Shape) -> list[tuple[Any, Any]]:
        return [self.widths(axis, g.fixed(taps)) for axis, taps in enumerate(filters[2:])]

    def oriented(self, filters: Value) -> Value:
        return g.flip(filters, range(2, filters.rank)) if self.flips else filters

    def _operands(self, *given: Any) -> list[TensorVariable]:
        operands = list(map(as_tensor_variable, given))
        for each in operands:
            if each.ndim != self.rank + 2:
                raise problem(TypeError, f"this convolution takes tensors of {self.rank + 2} axes, got a {each.type}")
        return [cast(each, upcast(*(x.dtype for x in operands))) for each in operands]

    def _applied(self, function: Any, inputs: Sequence[TensorVariable], *leading: bool) -> TensorVariable:
        return apply(function, inputs, inputs[0].dtype, [*leading, *[False] * self.rank], geometry=self)

    def convolve(self, images: Any, filters: Any) -> TensorVariable:
        x, w = self._operands(images, filters)
        return self._applied(_conv, [x, w], x.broadcastable[0], w.broadcastable[0])

    def to_images(self, filters: Any, top: Any, extents: Any) -> TensorVariable:
        """The gradient of images whose last axes are `extents`, from that of the result."""
        w, y = self._operands(filters, top)
        inputs = [w, y, *sizes_in(extents, self.rank)]
        return self._applied(_conv_grad_inputs, inputs, y.broadcastable[0], w.broadcastable[1] and self.groups == 1)

    def to_filters(self, images: Any, top: Any, taps: Any) -> TensorVariable:
        x, y = self._operands(images, top)
        inputs = [x, y, *sizes_in(taps, self.rank)]
        return self._applied(_conv_grad_weights, inputs, y.broadcastable[1], x.broadcastable[1])


def _conv(x: Value, filters: Value, *, geometry: Geometry) -> Value:
    padding = geometry.padding(filters.shape)
    return g.convolve(x, geometry.oriented(filters), geometry.strides, padding, geometry.dilations, geometry.groups)


def _conv_grad_inputs(filters: Value, top: Value, *extents: Value, geometry: Geometry) -> Value:
    padding, sizes = geometry.padding(filters.shape), tuple(map(size_from, extents))
    filters = geometry.oriented(filters)
    return g.convolve_transposed(top, filters, geometry.strides, padding, geometry.dilations, geometry.groups, sizes)


def _conv_grad_weights(x: Value, top: Value, *taps: Value, geometry: Geometry) -> Value:
    shape = [top.shape[1], x.shape[1] // geometry.groups, *map(size_from, taps)]
    out = _conv(x, filters := g.alias(g.full(shape, 0, x.dtype)), geometry=geometry)
    g.require(g.shapes_equal(out.shape, top.shape), f"the convolution gives {out}, but its gradient is {top}")
    return g.vjp({out: g.reshape(top, out.shape)}, [filters])[0]
