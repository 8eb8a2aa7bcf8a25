"""Convolution of images and volumes, and its transpose. Filters have the same layout whatever that of the images."""

from collections.abc import Callable

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.windows import Padding
from headrace.ops.attributes import Ints
from headrace.ops.define import operator
from headrace.ops.images import DEFAULT_LAYOUTS, channels_first, in_layout, require_positive, window_padding
from headrace.ops.samples import Sample, floats

_SLOTS = "Input Filter -> Output"
_GRADIENT = "Filter Input Output@GRAD -> Filter@GRAD Input@GRAD"


def _geometry(
    x: Value, filters: Value, strides: Ints, paddings: Ints, dilations: Ints, algorithm: str
) -> tuple[Padding, Ints]:
    """The padding and the dilations in force: in Fluid, SAME cancels any dilation."""
    g.require(filters.rank == x.rank, f"needs filters with {x.rank} axes, got {filters}")
    require_positive(dilations, x.rank - 2, "dilations")
    padding = window_padding(x, filters.shape[2:], strides, paddings, algorithm)
    return padding, (1,) * len(dilations) if algorithm == "SAME" else dilations


def _convolution(rank: int) -> Callable[..., Value]:
    def convolve(
        x: Value,
        filters: Value,
        *,
        strides: Ints = (1,) * rank,
        paddings: Ints = (0,) * rank,
        dilations: Ints = (1,) * rank,
        groups: int = 1,
        padding_algorithm: str = "EXPLICIT",
        data_format: str = DEFAULT_LAYOUTS[rank],
    ) -> Value:
        """Correlation with `filters[out, channel / groups, ...]`."""
        x = channels_first(x, data_format, rank)
        padding, dilations = _geometry(x, filters, strides, paddings, dilations, padding_algorithm)
        return in_layout(g.convolve(x, filters, strides, padding, dilations, groups), data_format)

    return convolve


conv2d = operator(
    _SLOTS,
    type="conv2d",
    gradient=_GRADIENT,
    samples=[
        Sample(floats(2, 3, 6, 5), floats(4, 3, 3, 3), paddings=[1, 1]),
        Sample(floats(2, 3, 4, 5), floats(2, 3, 1, 1), strides=[2, 2]),
        Sample(floats(2, 4, 7, 6), floats(6, 2, 3, 2), groups=2, strides=[2, 1], dilations=[1, 2]),
        Sample(floats(1, 5, 6, 2), floats(3, 2, 2, 3), paddings=[0, 1, 2, 1], data_format="NHWC"),
        Sample(floats(2, 2, 6, 5), floats(2, 2, 3, 2), strides=[2, 3], dilations=[2, 2], padding_algorithm="SAME"),
        Sample(floats(1, 2, 5, 5), floats(2, 2, 3, 3), paddings=[2, 2], padding_algorithm="VALID"),
    ],
    rejects=[
        (Sample(floats(2, 3, 6, 5), floats(4, 2, 3, 3)), "expect 2 channels"),
        (Sample(floats(2, 3, 2, 5), floats(4, 3, 3, 3)), "does not fit"),
        (Sample(floats(2, 3, 6), floats(4, 3, 3, 3)), "4 axes"),
        (Sample(floats(2, 3, 6, 5), floats(4, 3, 3, 3), strides=[0, 1]), "2 positive numbers"),
        (Sample(floats(2, 3, 6, 5), floats(4, 3, 3, 3), paddings=[1, 1, 1]), "2 or 4 numbers"),
        (Sample(floats(2, 3, 6, 5), floats(4, 3, 3, 3), data_format="CHWN"), "NCHW or NHWC"),
    ],
)(_convolution(2))

depthwise_conv2d = operator(
    _SLOTS,
    type="depthwise_conv2d",
    gradient=_GRADIENT,
    samples=[Sample(floats(2, 3, 5, 6), floats(6, 1, 3, 3), groups=3, strides=[2, 2], paddings=[1, 1])],
)(conv2d.function)

conv3d = operator(
    _SLOTS,
    type="conv3d",
    gradient=_GRADIENT,
    samples=[
        Sample(floats(2, 3, 4, 6, 5), floats(4, 3, 2, 3, 3), strides=[1, 2, 1], paddings=[1, 0, 1]),
        Sample(floats(2, 4, 5, 4, 6), floats(6, 2, 2, 1, 3), groups=2, strides=[1, 2, 2], dilations=[3, 1, 2]),
        Sample(floats(1, 3, 4, 5, 2), floats(3, 2, 2, 2, 3), paddings=[0, 1, 2, 1, 1, 0], data_format="NDHWC"),
        Sample(floats(1, 2, 4, 6, 5), floats(2, 1, 3, 3, 2), groups=2, strides=[2, 2, 3], padding_algorithm="SAME"),
    ],
    rejects=[
        (Sample(floats(2, 3, 6, 5), floats(4, 3, 3, 3)), "5 axes"),
        (Sample(floats(1, 1, 3, 3, 3), floats(1, 1, 2, 2, 2), strides=[1, 1]), "3 positive numbers"),
        (Sample(floats(1, 1, 3, 3, 3), floats(1, 1, 2, 2, 2), paddings=[1, 1, 1, 1]), "3 or 6 numbers"),
        (Sample(floats(1, 1, 3, 3, 3), floats(1, 1, 2, 2, 2), data_format="CDHWN"), "NCDHW or NDHWC"),
    ],
)(_convolution(3))


def _transposed_convolution(rank: int) -> Callable[..., Value]:
    def convolve_transposed(
        x: Value,
        filters: Value,
        *,
        strides: Ints = (1,) * rank,
        paddings: Ints = (0,) * rank,
        dilations: Ints = (1,) * rank,
        groups: int = 1,
        output_size: Ints = (),
        padding_algorithm: str = "EXPLICIT",
        data_format: str = "NCHW",
    ) -> Value:
        """The adjoint of convolution, with `filters[channel, out / groups, ...]`."""
        x = channels_first(x, data_format, rank)
        padding, dilations = _geometry(x, filters, strides, paddings, dilations, padding_algorithm)
        least = tuple(
            (extent - 1) * stride + (size - 1) * dilation + 1 - before - after
            for extent, size, stride, dilation, (before, after) in zip(
                x.shape[2:], filters.shape[2:], strides, dilations, padding
            )
        )
        g.require(all(g.size_at_least(extent, 1) for extent in least), "the padding leaves nothing of the result")
        reachable = len(output_size) in (0, rank) and all(
            g.size_at_least(wanted, extent) and g.size_at_least(extent + stride - 1, wanted)
            for wanted, extent, stride in zip(output_size, least, strides)
        )
        g.require(reachable, f"output_size {list(output_size)} must be {list(least)}, or larger by less than a stride")
        out = g.convolve_transposed(x, filters, strides, padding, dilations, groups, output_size or least)
        return in_layout(out, data_format)

    return convolve_transposed


conv2d_transpose = operator(
    _SLOTS,
    type="conv2d_transpose",
    gradient=_GRADIENT,
    lod_from="",
    samples=[
        Sample(floats(2, 3, 3, 4), floats(3, 2, 4, 4), strides=[2, 2], paddings=[1, 1]),
        Sample(floats(2, 4, 3, 2), floats(4, 3, 2, 3), groups=2, dilations=[2, 1], paddings=[1, 0, 0, 1]),
        Sample(floats(1, 2, 3, 3), floats(2, 2, 3, 3), strides=[2, 3], paddings=[1, 1], output_size=[6, 9]),
        Sample(floats(2, 3, 4, 2), floats(2, 3, 3, 3), strides=[2, 2], data_format="NHWC"),
        Sample(floats(1, 2, 3, 4), floats(2, 2, 3, 3), strides=[2, 2], padding_algorithm="SAME"),
    ],
    rejects=[
        (Sample(floats(2, 3, 3, 4), floats(2, 2, 4, 4)), "expect 2 channels"),
        (Sample(floats(1, 2, 3, 3), floats(2, 2, 3, 3), output_size=[6, 5]), "output_size"),
        (Sample(floats(1, 2, 1, 1), floats(2, 2, 2, 2), paddings=[1, 1]), "leaves nothing"),
    ],
)(_transposed_convolution(2))

depthwise_conv2d_transpose = operator(
    _SLOTS,
    type="depthwise_conv2d_transpose",
    gradient=_GRADIENT,
    lod_from="",
    samples=[Sample(floats(2, 3, 3, 2), floats(3, 1, 4, 4), groups=3, strides=[2, 2], paddings=[1, 1])],
)(conv2d_transpose.function)

conv3d_transpose = operator(
    _SLOTS,
    type="conv3d_transpose",
    gradient=_GRADIENT,
    lod_from="",
    samples=[
        Sample(floats(2, 3, 2, 3, 4), floats(3, 2, 3, 4, 2), strides=[2, 2, 1], paddings=[1, 1, 0]),
        Sample(
            floats(2, 4, 2, 3, 2), floats(4, 3, 2, 2, 3), groups=2, dilations=[2, 1, 1], paddings=[1, 0, 0, 1, 1, 1]
        ),
        Sample(floats(1, 2, 2, 3, 3), floats(2, 2, 2, 3, 3), strides=[2, 2, 3], output_size=[5, 7, 11]),
        Sample(floats(2, 2, 3, 4, 2), floats(2, 3, 2, 3, 3), strides=[1, 2, 2], data_format="NHWC"),
        Sample(floats(1, 2, 2, 3, 4), floats(2, 2, 3, 3, 3), strides=[2, 2, 2], padding_algorithm="SAME"),
    ],
    rejects=[(Sample(floats(1, 2, 3, 3, 3), floats(2, 2, 3, 3, 3), output_size=[5, 5]), "output_size")],
)(_transposed_convolution(3))
