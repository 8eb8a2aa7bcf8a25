"""Layers on sequences of different lengths, held without padding. See docs/sequences.md."""

from collections.abc import Sequence

from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable, convert_np_dtype_to_dtype_
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arguments import listed, without_gradient
from headrace.fluid.param_attr import ParamSpec

__all__ = [
    "add_position_encoding",
    "im2sequence",
    "lod_append",
    "lod_reset",
    "row_conv",
    "sequence_concat",
    "sequence_conv",
    "sequence_enumerate",
    "sequence_expand",
    "sequence_expand_as",
    "sequence_first_step",
    "sequence_last_step",
    "sequence_mask",
    "sequence_pad",
    "sequence_pool",
    "sequence_reshape",
    "sequence_reverse",
    "sequence_scatter",
    "sequence_slice",
    "sequence_softmax",
    "sequence_unpad",
]


def sequence_pool(input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Variable:
    """One row for each sequence: its "average", "sum", "sqrt", "max", "first" or "last"; `pad_value` if it is empty.

    "sqrt" is the sum over the square root of the length. `is_test` has no effect.
    """
    pooled, _ = LayerHelper("sequence_pool").emit(
        "sequence_pool",
        {"X": input},
        ["Out", "MaxIndex"],
        pooltype=pool_type.upper(),
        is_test=is_test,
        pad_value=pad_value,
    )
    return pooled


def sequence_first_step(input: Variable) -> Variable:
    """The first row of each sequence."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Variable:
    """The last row of each sequence."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    """Softmax over each sequence, whose rows hold one number. `use_cudnn` has no effect."""
    return LayerHelper("sequence_softmax", name=name).emit("sequence_softmax", {"X": input})


def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: ParamSpec = None,
    param_attr: ParamSpec = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """A fully connected layer on `filter_size` rows, from `padding_start` past each row: by default, around it.

    Rows outside the sequence are zeros. As in Fluid, `padding` has no effect.
    """
    helper = LayerHelper("sequence_conv", input=input, bias_attr=bias_attr, act=act, name=name)
    dtype = helper.input_dtype()
    filters = helper.create_parameter(param_attr, [filter_size * input.shape[1], num_filters], dtype)
    convolved = helper.emit(
        "sequence_conv",
        {"X": input, "Filter": filters},
        contextLength=filter_size,
        contextStart=-(filter_size // 2) if padding_start is None else padding_start,
        contextStride=filter_stride,
    )
    return helper.append_activation(helper.append_bias_op(convolved))


def row_conv(
    input: Variable, future_context_size: int, param_attr: ParamSpec = None, act: str | None = None
) -> Variable:
    """A weighted sum of each row and the `future_context_size` after it, with separate weights for each column."""
    helper = LayerHelper("row_conv", input=input, act=act)
    dtype = helper.input_dtype()
    filters = helper.create_parameter(param_attr, [future_context_size + 1, input.shape[-1]], dtype)
    return helper.append_activation(helper.emit("row_conv", {"X": input, "Filter": filters}))


def _pair(given: int | Sequence[int]) -> list[int]:
    sizes = listed(given)
    return sizes * 2 if len(sizes) == 1 else sizes


def im2sequence(
    input: Variable,
    filter_size: int | Sequence[int] = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    input_image_size: Variable | None = None,
    out_stride: int | Sequence[int] = 1,
    name: str | None = None,
) -> Variable:
    """Each image as a sequence of its windows, in reading order. Four paddings go top, left, bottom, right.

    With `input_image_size`, only that height and width of each image count, divided by `out_stride`.
    """
    paddings = _pair(padding)
    return LayerHelper("im2sequence", name=name).emit(
        "im2sequence",
        {"X": input, "Y": input_image_size},
        kernels=_pair(filter_size),
        strides=_pair(stride),
        paddings=paddings * 2 if len(paddings) == 2 else paddings,
        out_stride=None if input_image_size is None else _pair(out_stride),
    )


def sequence_expand(x: Variable, y: Variable, ref_level: int = -1, name: str | None = None) -> Variable:
    """Repeat each sequence of `x`, or each row if it has none, by the lengths at that level of `y`."""
    return LayerHelper("sequence_expand", name=name).emit("sequence_expand", {"X": x, "Y": y}, ref_level=ref_level)


def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Repeat each row of `x` into a sequence as long as the matching one of `y`."""
    return LayerHelper("sequence_expand_as", name=name).emit("sequence_expand_as", {"X": x, "Y": y})


def sequence_concat(input: Sequence[Variable], name: str | None = None) -> Variable:
    """Join the matching sequences of the inputs end to end."""
    return LayerHelper("sequence_concat", name=name).emit("sequence_concat", {"X": input})


def sequence_slice(input: Variable, offset: Variable, length: Variable, name: str | None = None) -> Variable:
    """A part of each sequence. `offset` and `length` hold an integer for each."""
    inputs = {"X": input, "Offset": without_gradient(offset), "Length": without_gradient(length)}
    return LayerHelper("sequence_slice", name=name).emit("sequence_slice", inputs)


def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    """The numbers of each sequence, in rows of `new_dim`."""
    return LayerHelper("sequence_reshape").emit("sequence_reshape", {"X": input}, new_dim=new_dim)


def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    """Each sequence backwards."""
    return LayerHelper("sequence_reverse", name=name).emit("sequence_reverse", {"X": x}, "Y")


def sequence_enumerate(input: Variable, win_size: int, pad_value: int = 0, name: str | None = None) -> Variable:
    """For each id, the `win_size` ids that start with it, with `pad_value` past the end of its sequence."""
    helper = LayerHelper("sequence_enumerate", name=name)
    return without_gradient(helper.emit("sequence_enumerate", {"X": input}, win_size=win_size, pad_value=pad_value))


def sequence_scatter(input: Variable, index: Variable, updates: Variable, name: str | None = None) -> Variable:
    """Add the nth sequence of `updates` to the nth row of `input`, at the places in the nth sequence of `index`."""
    inputs = {"X": input, "Ids": index, "Updates": updates}
    return LayerHelper("sequence_scatter", name=name).emit("sequence_scatter", inputs)


def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, Variable]:
    """A tensor of [sequence, step, ...], filled up to `maxlen` or the longest sequence; and the lengths."""
    inputs = {"X": x, "PadValue": without_gradient(pad_value)}
    helper = LayerHelper("sequence_pad", name=name)
    padded, lengths = helper.emit("sequence_pad", inputs, ["Out", "Length"], padded_length=maxlen)
    return padded, without_gradient(lengths)


def sequence_unpad(x: Variable, length: Variable, name: str | None = None) -> Variable:
    """Sequences of those lengths, from a tensor of [sequence, step, ...]."""
    inputs = {"X": x, "Length": without_gradient(length)}
    return LayerHelper("sequence_unpad", name=name).emit("sequence_unpad", inputs)


def sequence_mask(
    x: Variable, maxlen: int | Variable | None = None, dtype: DTypeSpec = "int64", name: str | None = None
) -> Variable:
    """On a new last axis, as many ones as the length in `x`, then zeros up to `maxlen` or the greatest length."""
    tensor, number = (maxlen, None) if isinstance(maxlen, Variable) else (None, maxlen)
    helper, inputs = LayerHelper("sequence_mask", name=name), {"X": x, "MaxLenTensor": tensor}
    return without_gradient(
        helper.emit("sequence_mask", inputs, "Y", maxlen=number, out_dtype=convert_np_dtype_to_dtype_(dtype))
    )


def _cut(layer: str, x: Variable, cuts: Variable | Sequence[int] | None, append: bool) -> Variable:
    if cuts is None:
        raise user_line().error(f"{layer} needs offsets, or a variable to take them from")
    tensor, offsets = (cuts, None) if isinstance(cuts, Variable) else (None, cuts)
    return LayerHelper(layer).emit("lod_reset", {"X": x, "Y": tensor}, target_lod=offsets, append=append)


def lod_reset(x: Variable, y: Variable | None = None, target_lod: Sequence[int] | None = None) -> Variable:
    """The rows of `x`, cut into sequences as `y` is; or else at the offsets that `y` or `target_lod` holds."""
    return _cut("lod_reset", x, target_lod if y is None else y, append=False)


def lod_append(x: Variable, level: Variable | Sequence[int]) -> Variable:
    """`x` with the offsets `level` as a new innermost level."""
    return _cut("lod_append", x, level, append=True)


def add_position_encoding(input: Variable, alpha: float, beta: float, name: str | None = None) -> Variable:
    """`alpha * input + beta * sinusoids`, for [batch, time, width] or for sequences of rows."""
    helper = LayerHelper("add_position_encoding", name=name)
    return helper.emit("add_position_encoding", {"X": input}, alpha=alpha, beta=beta)
