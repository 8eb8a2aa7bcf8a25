"""Convolution and pooling. Fluid has them for two and three axes, so one axis becomes a row of an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from headrace import graph as g
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import emit, emit_all
from headrace.onnx.reading.converters import converts
from headrace.onnx.reading.nodes.indexing import scatter_elements
from headrace.onnx.reading.nodes.reductions import reduced
from headrace.onnx.reading.nodes.shapes import padded
from headrace.onnx.reading.tensors import Tensor, constant

Ints = Sequence[int]

WINDOW_ATTRIBUTES = "kernel_shape strides dilations pads auto_pad"


@dataclass(frozen=True)
class Window:
    sizes: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[tuple[int, int]]
    auto_pad: str

    @classmethod
    def over(
        cls,
        x: Tensor,
        kernel_shape: Ints,
        strides: Ints = (),
        dilations: Ints = (),
        pads: Ints = (),
        auto_pad: str = "",
    ) -> "Window":
        rank = x.rank - 2
        require(1 <= rank <= 3, f"needs 1 to 3 axes after the batch and the channels, got {x}")
        require(auto_pad in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad cannot be {auto_pad!r}")
        sizes, steps, gaps = (list(each or [1] * rank) for each in (kernel_shape, strides, dilations))
        g.Window(tuple(sizes), tuple(steps), tuple(gaps))
        require(len(sizes) == rank and len(pads) in (0, 2 * rank), f"the kernel or pads do not suit {x}")
        pairs = list(zip(pads[:rank], pads[rank:])) if pads and auto_pad != "VALID" else [(0, 0)] * rank
        return cls(sizes, steps, gaps, pairs, auto_pad if auto_pad.startswith("SAME") else "")

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations)]

    def halves(self, total: s.Extent) -> list[s.Extent]:
        less = s.over(total, 2)
        return [less, s.minus(total, less)][:: 1 if self.auto_pad == "SAME_UPPER" else -1]

    def widths(self, x: Tensor) -> list[s.Extent]:
        """The padding before and after each axis in turn."""
        if not self.auto_pad:
            return [width for pair in self.pads for width in pair]
        widths = []
        for axis, (span, stride) in enumerate(zip(self.spans, self.strides), 2):
            size = s.extent(x, axis) if stride > 1 else 1
            reach = s.plus(s.times(s.over(s.plus(size, stride - 1), stride), stride), span - stride)
            widths += self.halves(s.larger(s.minus(reach, size), 0))
        return widths

    def applied(self, op_type: str, tensors: Sequence[Tensor], widths: Sequence[s.Extent], **attrs: Any) -> Tensor:
        """`op_type` has a place for the number of axes."""
        if is_row := len(self.sizes) == 1:
            tensors, widths = [s.unsqueeze(x, [2]) for x in tensors], [0, 0, *widths]
        lists = {"ksize": self.sizes} if "pool" in op_type else {"dilations": self.dilations}
        attrs |= {name: [1] * is_row + each for name, each in (lists | {"strides": self.strides}).items()}
        paddings = widths[::2] if widths[::2] == widths[1::2] else widths
        out = emit(op_type.format(tensors[0].rank - 2), *tensors, paddings=paddings, **attrs)
        return s.squeeze(out, [2]) if is_row else out


def _with_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return x
    require(bias.rank == 1, f"the bias must be a vector, got {bias}")
    return emit("elementwise_add", x, bias, axis=1)


def _kernel(filters: Tensor, listed: Ints) -> list[int]:
    sizes = [s.fixed_size(filters, axis) for axis in range(2, filters.rank)]
    require(list(listed) in ([], sizes), f"kernel_shape {list(listed)} does not describe the filters {filters}")
    return sizes


@converts("Conv", attributes=WINDOW_ATTRIBUTES)
def convolution(
    x: Tensor, filters: Tensor, bias: Tensor | None = None, *, group: int = 1, kernel_shape: Ints = (), **placing: Any
) -> Tensor:
    window = Window.over(x, _kernel(filters, kernel_shape), **placing)
    widths = window.widths(x)
    if not all(isinstance(width, int) for width in widths):
        if window.auto_pad == "SAME_UPPER" and set(window.dilations) == {1}:
            out = window.applied("conv{}d", [x, filters], [0] * len(widths), groups=group, padding_algorithm="SAME")
            return _with_bias(out, bias)
        x, widths = padded(x, [0, 0, 0, 0, *widths]), [0] * len(widths)
    return _with_bias(window.applied("conv{}d", [x, filters], widths, groups=group), bias)


@converts("ConvTranspose", attributes=WINDOW_ATTRIBUTES)
def transposed_convolution(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    **placing: Any,
) -> Tensor:
    """The pads are cut from the result. What Fluid's operator cannot cut or add is done afterwards."""
    window = Window.over(x, _kernel(filters, kernel_shape), **placing)
    extras, cuts = output_padding or [0] * (x.rank - 2), list[s.Extent]()
    for at, (span, stride, extra) in enumerate(zip(window.spans, window.strides, extras, strict=True)):
        pair: Sequence[s.Extent] = window.pads[at]
        if output_shape:
            whole = s.plus(s.times(s.extent(x, at + 2), stride), span - stride + extra)
            total = s.minus(whole, output_shape[at - len(extras)])
            before = window.halves(s.larger(total, 0))[0]
            pair = [before, s.minus(total, before)]
        elif window.auto_pad:
            pair = window.halves(max(span - stride + extra, 0))
        cuts += [pair[0], s.minus(pair[1], extra)]
    inner = [max(cut, 0) if isinstance(cut, int) else 0 for cut in cuts]
    out = window.applied("conv{}d_transpose", [x, filters], inner, groups=group)
    return _with_bias(padded(out, [0, 0, 0, 0, *map(s.minus, inner, cuts)]), bias)


def _pooled(x: Tensor, window: Window, kind: str, ceil_mode: int, counts_padding: bool = False) -> Tensor:
    """By Fluid's operator, unless its last window might begin in the padding or count what lies beyond that."""
    widths, rounds_up = window.widths(x), bool(ceil_mode) and not window.auto_pad and set(window.strides) != {1}
    last_fits = all(after + step <= size for (_, after), step, size in zip(window.pads, window.strides, window.sizes))
    is_plain = set(window.dilations) == {1} and x.dtype.kind == "f" and all(isinstance(n, int) for n in widths)
    if not is_plain or (rounds_up and (counts_padding or not last_fits)):
        return _general_pool(x, window, kind, ceil_mode, counts_padding)[0]
    return window.applied("pool{}d", [x], widths, pooling_type=kind, ceil_mode=rounds_up, exclusive=not counts_padding)


def _general_pool(x: Tensor, window: Window, kind: str, ceil_mode: int, counts_padding: bool = False) -> list[Tensor]:
    return emit_all(
        "headrace_pool",
        x,
        [s.vector([width]) for width in window.widths(x)],
        pooling_type=kind,
        ksize=window.sizes,
        strides=window.strides,
        dilations=window.dilations,
        ceil_mode=bool(ceil_mode) and not window.auto_pad,
        exclusive=not counts_padding,
    )


@converts("MaxPool", attributes=WINDOW_ATTRIBUTES)
def max_pool(
    x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, outputs: int, **placing: Any
) -> tuple[Tensor, ...]:
    window = Window.over(x, **placing)
    if outputs == 1:
        return (_pooled(x, window, "max", ceil_mode),)
    out, places = _general_pool(x, window, "max", ceil_mode)
    batch, channels, *sides = s.extents(x)
    if storage_order:
        order = s.transpose(s.reshape(s.positions(s.volume(sides)), sides[::-1]), reversed(range(len(sides))))
        places = emit("gather_nd", s.reshape(order, [-1]), s.unsqueeze(places, [-1]))
    images = s.reshape(s.positions(s.times(batch, channels)), [batch, channels, *[1] * len(sides)])
    return out, a.add(places, a.multiply(images, s.volume(sides)))


@converts("AveragePool", attributes=WINDOW_ATTRIBUTES)
def average_pool(x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **placing: Any) -> Tensor:
    window = Window.over(x, **placing)
    is_disputed = ceil_mode and count_include_pad and max(window.dilations) > 1  # ONNX Runtime and ONNX's tests differ
    require(not is_disputed, "dilations are not supported together with ceil_mode and count_include_pad")
    return _pooled(x, window, "avg", ceil_mode, bool(count_include_pad))


def _norm(x: Tensor, p: float, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    return a.power(add_up(a.power(emit("abs", x), p)), 1 / p)


@converts("LpPool", attributes=WINDOW_ATTRIBUTES)
def lp_pool(x: Tensor, *, p: int = 2, ceil_mode: int = 0, **placing: Any) -> Tensor:
    return _norm(x, p, lambda powers: _general_pool(powers, Window.over(x, **placing), "sum", ceil_mode)[0])


def _global_pool(x: Tensor, kind: str, reduction: str) -> Tensor:
    if x.rank == 4:
        return emit("pool2d", x, pooling_type=kind, ksize=[1, 1], global_pooling=True)
    return reduced(reduction, x, range(2, x.rank))


converts("GlobalAveragePool")(lambda x: _global_pool(x, "avg", "reduce_mean"))
converts("GlobalMaxPool")(lambda x: _global_pool(x, "max", "reduce_max"))
converts("GlobalLpPool")(lambda x, *, p=2: _norm(x, p, lambda each: reduced("reduce_sum", each, range(2, x.rank))))


@converts("MaxUnpool", attributes=WINDOW_ATTRIBUTES)
def max_unpool(x: Tensor, indices: Tensor, output_shape: Tensor | None = None, **placing: Any) -> Tensor:
    window, sizes = Window.over(x, **placing), s.extents(x)
    for axis, (span, stride, pair) in enumerate(zip(window.spans, window.strides, window.pads), 2):
        sizes[axis] = s.plus(s.times(sizes[axis], stride), span - stride - sum(pair))
    sizes = s.elements(output_shape) if output_shape else sizes
    zeros = s.full([s.volume(sizes)], constant(0, x.dtype))
    return s.reshape(scatter_elements(zeros, s.reshape(indices, [-1]), s.reshape(x, [-1])), sizes)
