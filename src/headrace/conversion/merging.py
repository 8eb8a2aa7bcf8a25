"""Merging calls that a person would write as one: a layer with its bias, its scale and its activation."""

from typing import Any

from headrace.conversion.calls import Call, Network, Node, Parameter

_CONVOLUTIONS = ("conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose")
_TAKE_ACT = (*_CONVOLUTIONS, "fc", "batch_norm", "elementwise_add")
_ACTIVATIONS = ("relu", "relu6", "sigmoid", "tanh")


def merge_calls(network: Network) -> None:
    readers = network.reader_counts()
    for node in network.nodes():
        inner = next(iter(node.args), None)
        if not (isinstance(node, Call) and isinstance(inner, Call)) or readers[inner] > 1 or "act" in inner.keywords:
            continue
        if keywords := _as_keywords(node, inner):
            node.function, node.args, node.keywords = inner.function, inner.args, inner.keywords | keywords


def _as_keywords(outer: Call, inner: Call) -> dict[str, Any]:
    """What makes `inner` do the work of `outer` too."""
    if outer.function in _ACTIVATIONS and not outer.keywords and inner.function in _TAKE_ACT:
        return {"act": outer.function}
    if outer.keywords != {"axis": 1} or len(outer.args) != 2 or (parameter := _vector(outer.args[1])) is None:
        return {}
    has_no_bias = _does_nothing(inner.keywords.get("bias_attr"), 0)
    if outer.function == "elementwise_add" and inner.function in (*_CONVOLUTIONS, "batch_norm") and has_no_bias:
        return {"bias_attr": parameter} if parameter.values.size == _channels(inner) else {}
    if outer.function == "elementwise_mul" and inner.function == "batch_norm" and has_no_bias:
        fits = parameter.values.size == _channels(inner) and _does_nothing(inner.keywords["param_attr"], 1)
        return {"param_attr": parameter} if fits else {}
    return {}


def _channels(layer: Call) -> int:
    return int(layer.keywords.get("num_filters") or layer.keywords["param_attr"].values.size)


def _vector(node: Node) -> Parameter | None:
    is_vector = isinstance(node, Call) and node.function == "create_parameter" and len(node.args[0]) == 1
    return node.keywords["attr"] if is_vector else None


def _does_nothing(given: Any, neutral: int) -> bool:
    return given is False or (isinstance(given, Parameter) and given.is_constant and (given.values == neutral).all())
