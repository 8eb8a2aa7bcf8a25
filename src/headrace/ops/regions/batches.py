"""Boxes that come as one sequence for each image of a batch: checking them, and choosing among them."""

from collections.abc import Sequence

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.graph.random import Key, uniform
from headrace.ops.detection.boxes import columns
from headrace.ops.values import Ragged, evenly_cut, outline
from headrace.sizes import Size, product


def flat(x: Value) -> Value:
    return g.reshape(x, (x.size,))


def column(x: Value) -> Value:
    return g.reshape(x, (x.size, 1))


def table_of(x: Value, width: int, noun: str) -> Value:
    fits = x.rank == 2 and x.dtype.kind == "f" and g.sizes_equal(x.shape[1], width)
    g.require(fits, f"the {noun} must be rows of {width} floats, got {x}")
    return g.reshape(x, (x.shape[0], width))


def box_rows(x: Value, noun: str) -> Value:
    """Boxes on the last axis, as rows."""
    fits = x.rank > 0 and x.dtype.kind == "f" and g.sizes_equal(x.shape[-1], 4)
    g.require(fits, f"the {noun} must have 4 floats on their last axis, got {x}")
    return g.reshape(x, (product(x.shape[:-1]), 4))


def image_sizes(info: Value, images: Size, like: Value) -> list[Value]:
    """The height, width and scale of each image, as vectors in the dtype of `like`."""
    info = table_of(info, 3, "heights, widths and scales in im_info")
    g.require(g.sizes_equal(info.shape[0], images), f"im_info needs a row for each of {images} images, got {info}")
    return columns(g.cast(g.reshape(info, (images, 3)), like.dtype), 3)


def per_image(rows: Ragged, images: Size, noun: str) -> Ragged:
    fits = g.sizes_equal(rows.count, images)
    g.require(fits, f"needs a sequence of {noun} for each of {images} images, got {rows.count}")
    return Ragged(rows.values, (g.reshape(rows.offsets, (images + 1,)),))


def for_each_row(integers: Value, rows: Value, noun: str) -> Value:
    """As an int64 vector."""
    fits = integers.dtype.kind in "iu" and g.sizes_equal(integers.size, rows.shape[0])
    g.require(fits, f"{noun} needs an integer for each row of {rows}, got {integers}")
    return g.cast(g.reshape(integers, rows.shape[:1]), g.INT64)


def table_rows(shape: Sequence[Size]) -> Ragged:
    """The cells of a table, cut into its rows."""
    return evenly_cut(g.iota([shape[0] * shape[1]], 0), *shape)


def _list_rows(image: int, offsets: Array, groups: Array, listed: Array, counts: Array, *, last: int) -> None:
    count = 0
    for group in range(1, last + 1):
        for row in range(offsets[image], offsets[image + 1]):
            if groups[row] == group:
                listed[offsets[image] + count] = row
                count += 1
    counts[image] = count


def select(rows: Ragged, *masks: Value) -> Ragged:
    """For each sequence, the numbers of the rows that the first mask marks, then of those that only later ones do."""
    groups = g.full((masks[0].size,), 0, g.INT32)
    for group in range(len(masks), 0, -1):
        groups = g.where(g.reshape(masks[group - 1], groups.shape), group, groups)
    outputs = [(groups.shape, g.INT64), ((rows.count,), g.INT64)]
    listed, counts = g.routine(
        _list_rows, [rows.offsets, groups], outputs, items=rows.count, work=16 * groups.size, last=len(masks)
    )
    chosen = outline(counts)
    return chosen.holding(g.take_rows(listed, g.take_rows(rows.offsets, chosen.owners) + chosen.positions))


def _draw_rows(
    image: int, offsets: Array, eligible: Array, quotas: Array, draws: Array, taken: Array, counts: Array
) -> None:
    """Each row is taken with the chance that the places left bear to the rows left, so all subsets are as likely."""
    left = 0
    for row in range(offsets[image], offsets[image + 1]):
        left += int(eligible[row])
    for row in range(offsets[image], offsets[image + 1]):
        if eligible[row]:
            if draws[row] * left < quotas[image] - counts[image]:
                taken[row] = True
                counts[image] += 1
            left -= 1


def sample_objects_and_background(
    rows: Ragged, objects: Value, background: Value, most_objects: int, most: int, key: Key | None
) -> tuple[Value, Value]:
    """Cuts two masks down to `most` rows in each sequence. Without a `key`, the first rows are the ones kept."""
    shape = (2, objects.size)
    draws = g.full(shape, 0, g.FLOAT32) if key is None else uniform(key, shape, g.FLOAT32)

    def draw(eligible: Value, quotas: Value, turn: int) -> tuple[Value, Value]:
        inputs = [rows.offsets, flat(eligible), quotas, flat(g.slice_axis(draws, 0, turn, 1))]
        outputs = [((eligible.size,), g.BOOL), ((rows.count,), g.INT64)]
        taken, counts = g.routine(_draw_rows, inputs, outputs, items=rows.count, work=32 * eligible.size)
        return g.reshape(taken, eligible.shape), counts

    objects, counts = draw(objects, g.full((rows.count,), min(most_objects, most), g.INT64), 0)
    return objects, draw(background, most - counts, 1)[0]
