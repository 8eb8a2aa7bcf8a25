"""Operators of networks that label each place of an image, or take images of any size."""

from functools import reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.ops.attributes import Ints
from headrace.ops.cells import shaped
from headrace.ops.define import operator
from headrace.ops.images import channels_first, require_positive
from headrace.ops.pooling import max_pool2d_with_index, pool2d
from headrace.ops.samples import Sample, exactly, floats, ints
from headrace.sizes import ceil_div, product

_CLASSES, _COUNTS = ints(3, 7, high=4, dtype="int32"), ints(5, dtype="int32")


@operator(
    "Predictions Labels InWrongs[]? InCorrects[]? InMeanIou[]? -> OutMeanIou OutWrong OutCorrect",
    lod_from="",
    samples=[
        Sample(_CLASSES, _CLASSES, num_classes=5),
        Sample(ints(9, 1, high=5), ints(9, 1, high=5), [_COUNTS] * 2, [_COUNTS], [floats(1)], num_classes=5),
    ],
    rejects=[
        (Sample(ints(1, high=2), exactly([255], "int64"), num_classes=2), "the label 255 at [0] is outside [0, 2)"),
        (Sample(ints(3, high=2), ints(4, high=2), num_classes=2), "one label for each"),
    ],
)
def mean_iou(
    predicted: Value, labels: Value, wrongs: list[Value], rights: list[Value], means: list[Value], *, num_classes: int
) -> tuple[Value, Value, Value]:
    """The mean over the classes that occur. A mistake counts against both of its classes. The lists are added in."""
    g.require(num_classes > 0, f"num_classes must be positive, got {num_classes}")
    g.require(g.sizes_equal(predicted.size, labels.size), f"needs one label for each of {predicted}, got {labels}")
    predicted = g.reshape(g.checked_index(predicted, num_classes, "prediction"), [labels.size])
    labels = g.reshape(g.checked_index(labels, num_classes, "label"), [labels.size])
    is_right = g.cast(g.equal(predicted, labels), g.INT32)
    mistakes = [g.scatter_rows(1 - is_right, each, num_classes) for each in (predicted, labels)]
    wrong = reduce(Value.__add__, [*mistakes, *(shaped(each, "InWrongs", num_classes) for each in wrongs)])
    hits = g.scatter_rows(is_right, labels, num_classes)
    right = reduce(Value.__add__, [shaped(each, "InCorrects", num_classes) for each in rights], hits)
    union = g.cast(wrong + right, g.FLOAT32)
    ratios, occurs = g.cast(right, g.FLOAT32) / g.maximum(union, 1), g.minimum(union, 1)
    mean = g.reduce_sum(ratios, keep=True) / g.reduce_sum(occurs)
    return reduce(Value.__add__, [shaped(each, "InMeanIou", 1) for each in means], mean), wrong, right


@operator(
    "X -> Out",
    gradient="Out Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[
        Sample(floats(2, 2, 7, 8), pyramid_height=3, pooling_type="max"),
        Sample(floats(2, 3, 5, 4), pyramid_height=2, pooling_type="avg"),
    ],
    rejects=[(Sample(floats(2, 3, 5, 4), pyramid_height=0, pooling_type="avg"), "from 1 to 16")],
)
def spp(x: Value, *, pyramid_height: int, pooling_type: str) -> Value:
    """Spatial pyramid pooling: into 1, 2, 4 and so on bins a side, all flattened and joined."""
    g.require(0 < pyramid_height <= 16, f"pyramid_height must be from 1 to 16, got {pyramid_height}")
    sides, levels = list(map(g.fixed, channels_first(x, "NCHW").shape[2:])), []
    for bins in (2**level for level in range(pyramid_height)):
        size = tuple(ceil_div(side, bins) for side in sides)
        paddings = tuple((each * bins - side + 1) // 2 for each, side in zip(size, sides))
        window = {"ksize": size, "strides": size, "paddings": paddings}
        if pooling_type == "max":  # whose gradient then goes to one of equal maxima
            pooled = max_pool2d_with_index(x, **window)[0]
        else:
            pooled = pool2d(x, pooling_type=pooling_type, **window)
        pooled = g.slice_axis(g.slice_axis(pooled, 2, 0, bins), 3, 0, bins)
        levels.append(g.reshape(pooled, (x.shape[0], product(pooled.shape[1:]))))
    return g.concat(levels, 1)


def _planes(x: Value) -> Value:
    return g.reshape(channels_first(x, "NCHW"), (*x.shape[:2], product(x.shape[2:])))


_PLACES, _HALVING = exactly([[[[1, 7], [8, 10]], [[5, 2], [13, 15]]]], "int32"), {"ksize": [2, 2], "strides": [2, 2]}


@operator(
    "X Indices -> Out",
    gradient="Indices Out Out@GRAD X -> X@GRAD",
    lod_from="",
    samples=[Sample(floats(1, 2, 2, 2), _PLACES, unpooling_type="max", **_HALVING)],
    rejects=[(Sample(floats(1, 2, 2, 2), _PLACES, unpooling_type="max", ksize=[2, 2]), "is outside [0, 9)")],
)
def unpool(
    x: Value, places: Value, *, ksize: Ints, unpooling_type: str, strides: Ints = (1, 1), paddings: Ints = (0, 0)
) -> Value:
    """Puts each maximum back where pooling found it, among zeros. Of several for one place, the last stays."""
    g.require(unpooling_type == "max", f"unpooling_type must be max, got {unpooling_type!r}")
    require_positive(ksize, 2, "ksize")
    require_positive(strides, 2, "strides")
    maxima = _planes(x)
    sides = [(side - 1) * step - 2 * pad + size for side, step, pad, size in zip(x.shape[2:], strides, paddings, ksize)]
    index = _planes(g.checked_index(shaped(places, "Indices", *x.shape), product(sides), "position"))
    sources = g.scatter(g.iota(maxima.shape, 2), index, 2, product(sides), "maximum")
    return g.reshape(g.where(sources >= 0, g.gather(maxima, sources, 2), 0), (*x.shape[:2], *sides))


@unpool.gradient
def _unpool_grad(places: Value, out: Value, d_out: Value, x: Value) -> Value:
    """As in Fluid, one that was overwritten gets the gradient too."""
    return g.reshape(g.gather(_planes(d_out), g.cast(_planes(places), g.INT64), 2), x.shape)
