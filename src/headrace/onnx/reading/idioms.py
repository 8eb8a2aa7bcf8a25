"""Layer norm, which exporters spell out node by node before opset 17. Those nodes go if nothing reads them."""

from headrace.onnx.reading.building import emit
from headrace.onnx.reading.tensors import Tensor

SCALE, BIAS = 1, 2
"""Their places among the operator's inputs."""


def _operands(x: Tensor | None, op_type: str) -> list[Tensor]:
    """None of them, unless that operator made `x`."""
    inputs = x.maker.inputs if x and x.maker and x.maker.type == op_type else []
    return [each for each in inputs if isinstance(each, Tensor)]


def _number(x: Tensor) -> float | None:
    return x.array.item() if x.array is not None and x.array.size == 1 and x.rank <= 1 else None


def _averaged(x: Tensor) -> Tensor | None:
    """What `x` is the mean of, over the last axis."""
    is_over_last = x.maker and x.maker.attrs == {"dim": [x.rank - 1], "keep_dim": True}
    return next(iter(_operands(x, "reduce_mean")), None) if is_over_last else None


def _is_square(square: Tensor | None, x: Tensor) -> bool:
    match _operands(square, "elementwise_pow"):
        case [base, exponent]:
            return base is x and _number(exponent) == 2
    return _operands(square, "elementwise_mul") == [x, x]


def as_layer_norm(centred: Tensor, deviation: Tensor) -> Tensor | None:
    """Their quotient, if it is one."""
    under_root = next(iter(_operands(deviation, "sqrt")), None)
    match _operands(centred, "elementwise_sub"), _operands(under_root, "elementwise_add"):
        case [x, mean], [variance, epsilon] if x.rank > 1 and x.dtype == "float32" and _number(epsilon) is not None:
            if _averaged(mean) is x and _is_square(_averaged(variance), centred):
                return emit("layer_norm", x, None, None, begin_norm_axis=x.rank - 1, epsilon=_number(epsilon))
    return None


def into_layer_norm(slot: int, normalised: Tensor, vector: Tensor) -> Tensor | None:
    """With `vector` as its SCALE or BIAS, if `normalised` comes from a layer norm that has none from there on."""
    maker = normalised.maker
    if not maker or maker.type != "layer_norm" or any(maker.inputs[slot:]) or vector.array is None:
        return None
    if vector.shape != normalised.shape[maker.attrs["begin_norm_axis"] :] or vector.rank != 1:
        return None
    return emit("layer_norm", *[*maker.inputs, None][:slot], vector, **maker.attrs)
