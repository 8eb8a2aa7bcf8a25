"""Layers that copy, choose or rearrange elements."""

import math
from itertools import pairwise

from headrace.caffe.definitions import MANY, LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.graph import require
from headrace.program.caffe.schema import Message


@layer_type("Split", tops=(1, MANY))
def split(layer: LayerEmitter, x: Tensor) -> list[Tensor]:
    return [x] * len(layer.spec.top)


@layer_type("Silence", bottoms=(1, MANY), tops=0)
def silence(layer: LayerEmitter, *bottoms: Tensor) -> list[Tensor]:
    return []


def _with_axes_replaced(x: Tensor, start: int, end: int, sizes: list[int]) -> Tensor:
    kept = [0] * (x.rank - end) if len(sizes) == end - start else x.sizes(end)
    return x.reshape_to(*[0] * start, *sizes, *kept)


@layer_type("Flatten")
def flatten(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.flatten_param
    return _with_axes_replaced(x, x.axis(given.axis), x.axis(given.end_axis) + 1, [-1])


@layer_type("Reshape")
def reshape(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.reshape_param
    start = given.axis if given.axis >= 0 else x.rank + given.axis + 1
    end = x.rank if given.num_axes == -1 else start + given.num_axes
    require(0 <= start <= end <= x.rank, f"axis {given.axis} and num_axes {given.num_axes} are outside {list(x.shape)}")
    return _with_axes_replaced(x, start, end, list(given.shape.dim))


def _axis(x: Tensor, given: Message, old_name: str) -> int:
    require(not (given.HasField("axis") and given.HasField(old_name)), f"takes axis or {old_name}, not both")
    return x.axis(getattr(given, old_name) if given.HasField(old_name) else given.axis)


@layer_type("Concat", bottoms=(1, MANY))
def concat(layer: LayerEmitter, *bottoms: Tensor) -> Tensor:
    return layer.op("concat", bottoms, axis=_axis(bottoms[0], layer.spec.concat_param, "concat_dim"))


@layer_type("Slice", tops=(1, MANY))
def slice_up(layer: LayerEmitter, x: Tensor) -> list[Tensor]:
    given, count = layer.spec.slice_param, len(layer.spec.top)
    axis, points = _axis(x, given, "slice_dim"), list(given.slice_point)
    if not points:
        return layer.outputs("split", x, parts=count, num=count, axis=axis)
    sections = [end - start for start, end in pairwise([0, *points])]
    require(len(points) == count - 1 and min(sections) > 0, f"needs {count - 1} rising slice_point, got {points}")
    return layer.outputs("split", x, parts=count, sections=[*sections, -1], axis=axis)


@layer_type("Tile")
def tile(layer: LayerEmitter, x: Tensor) -> Tensor:
    given = layer.spec.tile_param
    require(given.tiles > 0, "needs a positive number of tiles")
    return x.then("expand", expand_times=[given.tiles if axis == x.axis(given.axis) else 1 for axis in range(x.rank)])


@layer_type("Crop", bottoms=2)
def crop(layer: LayerEmitter, x: Tensor, like: Tensor) -> Tensor:
    given = layer.spec.crop_param
    axis, offsets = x.axis(given.axis), list(given.offset) or [0]
    require(like.rank == x.rank, f"cannot crop {list(x.shape)} to {list(like.shape)}")
    require(len(offsets) in (1, x.rank - axis), f"needs one offset, or one for each of {x.rank - axis} axes")
    corner = [0] * axis + offsets * ((x.rank - axis) // len(offsets))
    return x.then("crop_tensor", layer.joined_sizes([*x.sizes(0, axis), *like.sizes(axis)]), offsets=corner)


@layer_type("BatchReindex", bottoms=2)
def batch_reindex(layer: LayerEmitter, x: Tensor, rows: Tensor) -> Tensor:
    require(rows.rank == 1, f"needs a vector of rows, got {list(rows.shape)}")
    return x.then("gather", rows.to_index(), overwrite=False)


@layer_type("Filter", bottoms=(2, MANY), tops=(1, MANY))
def keep_chosen(layer: LayerEmitter, *bottoms: Tensor) -> list[Tensor]:
    """The items of the other bottoms for which the last is not 0."""
    *batches, flags = bottoms
    fits = all(x.shape[:1] == (math.prod(flags.shape),) == flags.shape[:1] for x in batches)
    require(fits, f"needs one flag for each item, got {list(flags.shape)}")
    rows = flags.reshape(-1).then("not_equal", layer.full([1], 0)).then("where_index")
    return [x.then("gather", rows, overwrite=False) for x in batches]
