"""The forks' layers that change the height and width of images."""

from headrace.caffe.definitions import LayerEmitter, layer_type
from headrace.caffe.emitting import Tensor
from headrace.caffe.layer_types.requirements import require_alike, require_images
from headrace.graph import require
from headrace.program.caffe.schema import Message
from headrace.program.desc import VarType

_END = 2**31 - 1


def _sides(x: Tensor) -> list[Tensor]:
    require_images(x)
    return [*x.sizes(2, 3), *x.sizes(3, 4)]


def _pair(given: Message, *names: str) -> list[int]:
    """Both fields, or nothing."""
    values = [getattr(given, name) for name in names if given.HasField(name)]
    require(len(values) != 1 and min(values, default=1) > 0, f"needs a positive {' and '.join(names)}, or neither")
    return values


@layer_type("Upsample", bottoms=(1, 2))
def upsample(layer: LayerEmitter, x: Tensor, mask: Tensor | None = None) -> Tensor:
    """SegNet's puts each value back where the pooling's `mask` says that it was. Darknet's repeats each."""
    given, sides = layer.spec.upsample_param, _sides(x)
    size, scales = _pair(given, "upsample_h", "upsample_w"), _pair(given, "scale_h", "scale_w")
    require(bool(size) or not (scales and given.HasField("scale")), "takes scale, or scale_h and scale_w")
    scales, cuts = scales or [given.scale] * 2, [given.pad_out_h, given.pad_out_w]
    require(bool(size) or min(scales) > 0, "needs a positive scale")
    if mask is None:
        require(not (size or any(cuts)), "takes upsample_h, upsample_w and pad_out only with a mask as second bottom")
        new = layer.joined_sizes([side * scale for side, scale in zip(sides, scales)])
        return x.then("nearest_interp", new, interp_method="nearest", align_corners=False)
    require_alike([x, mask])
    # The operator takes the windows of a pooling, and uses them only to find the size.
    if size:
        strides, window = [1, 1], [new - old + 1 for new, old in zip(size, layer.fixed(x)[2:])]
        require(min(window) > 0, f"cannot enlarge {list(x.shape)} to {size}")
    else:
        require(all(scale == 2 for scale, cut in zip(scales, cuts) if cut), "takes pad_out only with a scale of 2")
        strides, window = scales, [scale - cut for scale, cut in zip(scales, cuts)]
    places = mask.with_gradient_of(None).to_index(VarType.INT32)
    return x.then("unpool", places, ksize=window, strides=strides, unpooling_type="max")


@layer_type("Interp", bottoms=(1, 2))
def interp(layer: LayerEmitter, x: Tensor, like: Tensor | None = None) -> Tensor:
    """Bilinear, with the corners kept in place. The factors apply to the gaps between pixels."""
    given = layer.spec.interp_param
    require(max(given.pad_beg, given.pad_end) <= 0, "pad_beg and pad_end crop, and must not be positive")
    require(min(given.zoom_factor, given.shrink_factor) > 0, "zoom_factor and shrink_factor must be positive")
    if given.pad_beg or given.pad_end:
        x = x.then("slice", axes=[2, 3], starts=[-given.pad_beg] * 2, ends=[given.pad_end or _END] * 2)
    sides, size = _sides(x), _pair(given, "height", "width")
    require(min(x.shape[2:]) > 0, "has nothing left after pad_beg and pad_end")
    factors = sum(map(given.HasField, ("zoom_factor", "shrink_factor")))
    if like is not None:
        return x.then("bilinear_interp", layer.joined_sizes(_sides(like)))
    if size and factors != 1:
        return x.then("bilinear_interp", out_h=size[0], out_w=size[1])
    require(factors > 0, "needs a zoom_factor, a shrink_factor, a height and width, or a second bottom")
    if given.shrink_factor > 1:  # only for its shape: a size that came from a division would count as data
        sides = _sides(x.then("pool2d", pooling_type="max", ksize=[1, 1], strides=[given.shrink_factor] * 2))
    return x.then("bilinear_interp", layer.joined_sizes(sides).affine(given.zoom_factor, 1 - given.zoom_factor))
