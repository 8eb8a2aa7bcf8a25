"""The maximum or the average over windows of images and volumes."""

from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.windows import PaddingSpec, Sides, padding_attributes, per_axis

__all__ = ["adaptive_pool2d", "adaptive_pool3d", "pool2d", "pool3d"]


def _window_attributes(
    rank: int, size: Sides, stride: Sides, padding: PaddingSpec, global_pooling: bool, ceil_mode: bool, data_format: str
) -> dict[str, Any]:
    attrs = {
        "ksize": per_axis(size, rank, "pool_size"),
        "strides": per_axis(stride, rank, "pool_stride"),
        "global_pooling": global_pooling,
        "ceil_mode": ceil_mode,
        "data_format": data_format,
        **padding_attributes(padding, data_format, rank, "pool_padding"),
    }
    if not global_pooling and attrs["ksize"] == [-1] * rank:
        raise user_line().error(f"pool{rank}d needs pool_size, or global_pooling=True")
    if ceil_mode and attrs["padding_algorithm"] == "VALID":
        raise user_line().error(f"pool{rank}d: ceil_mode would pad, which pool_padding='VALID' forbids")
    return attrs


def pool2d(
    input: Variable,
    pool_size: Sides = -1,
    pool_type: str = "max",
    pool_stride: Sides = 1,
    pool_padding: PaddingSpec = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """Pool by "max" or "avg". An `exclusive` average leaves out padding; `ceil_mode` keeps a last, partial window.

    Unlike Fluid, with `ceil_mode` the average of a window that holds only padding is 0, and not a NaN that would
    spread.
    """
    attrs = _window_attributes(2, pool_size, pool_stride, pool_padding, global_pooling, ceil_mode, data_format)
    helper = LayerHelper("pool2d", name=name)
    return helper.emit(
        "pool2d", {"X": input}, pooling_type=pool_type, use_cudnn=use_cudnn, exclusive=exclusive, **attrs
    )


def pool3d(
    input: Variable,
    pool_size: Sides = -1,
    pool_type: str = "max",
    pool_stride: Sides = 1,
    pool_padding: PaddingSpec = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCDHW",
) -> Variable:
    """As pool2d, on volumes.

    Unlike Fluid, with `ceil_mode` the average of a window that holds only padding is 0, and not a NaN that would
    spread.
    """
    attrs = _window_attributes(3, pool_size, pool_stride, pool_padding, global_pooling, ceil_mode, data_format)
    helper = LayerHelper("pool3d", name=name)
    return helper.emit(
        "pool3d", {"X": input}, pooling_type=pool_type, use_cudnn=use_cudnn, exclusive=exclusive, **attrs
    )


def _adaptive_pool(
    rank: int, x: Variable, pool_size: Sides, pool_type: str, require_index: bool, name: str | None
) -> Variable | tuple[Variable, Variable]:
    size = per_axis(pool_size, rank, "pool_size")
    if pool_type != "max":
        if require_index:
            raise user_line().error(f"adaptive_pool{rank}d: require_index needs pool_type='max'")
        helper = LayerHelper(f"pool{rank}d", name=name)
        return helper.emit(helper.layer_type, {"X": x}, pooling_type=pool_type, ksize=size, adaptive=True)
    helper = LayerHelper(f"max_pool{rank}d_with_index", name=name)
    out, positions = helper.emit(helper.layer_type, {"X": x}, ["Out", "Mask"], ksize=size, adaptive=True)
    return (out, positions) if require_index else out


def adaptive_pool2d(
    input: Variable, pool_size: Sides, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Variable | tuple[Variable, Variable]:
    """Pool images of any size down to `pool_size`. `require_index` also returns where each maximum was.

    Unlike Fluid, it declares the positions as the int32 that they are, and not as floats.
    """
    return _adaptive_pool(2, input, pool_size, pool_type, require_index, name)


def adaptive_pool3d(
    input: Variable, pool_size: Sides, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Variable | tuple[Variable, Variable]:
    """As adaptive_pool2d, on volumes.

    Unlike Fluid, it declares the positions as the int32 that they are, and not as floats.
    """
    return _adaptive_pool(3, input, pool_size, pool_type, require_index, name)
