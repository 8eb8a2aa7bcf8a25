"""Rules for operators that Fluid has, but that no function of `fluid.layers` emits."""

import math

import numpy as np

from headrace.conversion.calls import Node, layers
from headrace.conversion.operands import Operation, SizeOf, measured, plain
from headrace.conversion.rules import rule
from headrace.graph import require

LOWEST = plain(float(np.finfo("float32").min))
_NOWHERE = 1e12


def _sizes(x: Node, shape: list[int | None]) -> list[int | Node]:
    return [measured(SizeOf(x, axis) if size is None else size) for axis, size in enumerate(shape)]


def _product(*sizes: int | Node) -> int | Node:
    known = math.prod(size for size in sizes if isinstance(size, int))
    if not (others := [size for size in sizes if isinstance(size, Node)]):
        return known
    first = others[0] if known == 1 else layers.scale(others[0], float(known))
    for other in others[1:]:
        first = layers.elementwise_mul(first, other)
    return first


@rule("max_pool2d_with_index")
def pooling_with_mask(op: Operation) -> list[Node]:
    """The mask is the least position, in the flattened image, at which a window has its maximum."""
    x, kernel, strides, pads, is_global = (
        op.variable(),
        op["ksize"],
        op["strides"],
        op["paddings"],
        op["global_pooling"],
    )
    pads = pads if len(pads) == 4 else [pad for pad in pads for _ in range(2)]
    channels = _sizes(x, op.shape("X"))[1]

    def windows(images: Node, depth: int | Node, padding: float) -> Node:
        if is_global:
            return layers.reshape(images, [0, 0, -1, 1])
        padded = layers.pad2d(images, pads, pad_value=padding) if any(pads) else images
        return layers.reshape(layers.unfold(padded, kernel, strides), [0, depth, math.prod(kernel), -1])

    # With no reshape, since `unfold` needs a declared height and width.
    ones = layers.ones_like(layers.slice(x, [1], [0], [1]))
    row_starts = layers.cumsum(layers.reduce_sum(ones, [3], keep_dim=True), axis=2, exclusive=True)
    positions = layers.elementwise_add(layers.cumsum(ones, axis=3, exclusive=True), row_starts)
    values = windows(x, channels, LOWEST)
    is_less = layers.cast(layers.less_than(values, layers.reduce_max(values, [2], keep_dim=True)), "float32")
    mask = layers.reduce_min(
        layers.elementwise_add(layers.scale(is_less, _NOWHERE), windows(positions, 1, _NOWHERE)), [2]
    )
    pooled = layers.pool2d(x, kernel, "max", strides, pads, global_pooling=is_global)
    return [pooled, layers.cast(layers.reshape(mask, [0, 0, *_sizes(pooled, op.shape("Out"))[2:]]), "int32")]


@rule("unpool")
def unpool(op: Operation) -> Node:
    """A scatter into the whole batch, as one vector."""
    require(op["unpooling_type"] == "max", "only the reverse of max pooling is converted")
    x = op.variable()
    batch, channels, *old = _sizes(x, op.shape("X"))
    sides = [
        (size - 1) * stride + window
        if isinstance(size, int)
        else layers.scale(size, float(stride), float(window - stride))
        for size, stride, window in zip(old, op["strides"], op["ksize"])
    ]
    area = _product(*sides)
    total = _product(batch, channels, area)
    starts = layers.reshape(layers.range(0, total, area, "int32"), [-1, channels, 1, 1])
    places = layers.reshape(layers.elementwise_add(op.variable("Indices"), starts), [-1])
    filled = layers.scatter(layers.fill_constant([total], "float32", 0.0), places, layers.reshape(x, [-1]))
    return layers.reshape(filled, [-1, channels, *sides])
