"""The maximum or the average over windows of images."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.windows import PaddingSpec, Pair, padding_attributes, pair

__all__ = ["adaptive_pool2d", "pool2d"]


def pool2d(
    input: Variable,
    pool_size: Pair = -1,
    pool_type: str = "max",
    pool_stride: Pair = 1,
    pool_padding: PaddingSpec = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    """Pool by "max" or "avg". An `exclusive` average leaves out padding; `ceil_mode` keeps a last, partial window."""
    if not global_pooling and pair(pool_size, "pool_size") == [-1, -1]:
        raise user_line().error("pool2d needs pool_size, or global_pooling=True")
    padding = padding_attributes(pool_padding, data_format, "pool_padding")
    if ceil_mode and padding["padding_algorithm"] == "VALID":
        raise user_line().error("pool2d: ceil_mode would pad, which pool_padding='VALID' forbids")
    return LayerHelper("pool2d", name=name).emit(
        "pool2d",
        {"X": input},
        pooling_type=pool_type,
        ksize=pair(pool_size, "pool_size"),
        strides=pair(pool_stride, "pool_stride"),
        global_pooling=global_pooling,
        use_cudnn=use_cudnn,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        data_format=data_format,
        **padding,
    )


def adaptive_pool2d(
    input: Variable, pool_size: Pair, pool_type: str = "max", require_index: bool = False, name: str | None = None
) -> Variable | tuple[Variable, Variable]:
    """Pool images of any size down to `pool_size`. `require_index` also returns where each maximum was."""
    size = pair(pool_size, "pool_size")
    if pool_type != "max":
        if require_index:
            raise user_line().error("adaptive_pool2d: require_index needs pool_type='max'")
        helper = LayerHelper("pool2d", name=name)
        return helper.emit("pool2d", {"X": input}, pooling_type=pool_type, ksize=size, adaptive=True)
    helper = LayerHelper("max_pool2d_with_index", name=name)
    out, positions = helper.emit(helper.layer_type, {"X": input}, ["Out", "Mask"], ksize=size, adaptive=True)
    return (out, positions) if require_index else out
