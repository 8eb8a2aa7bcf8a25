"""An operator's attributes: declared by its keyword parameters, and stored in a Program with a type each."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args

import numpy as np

from headrace.errors import OperandError
from headrace.graph import Value
from headrace.program.desc import Attribute, AttrType

Long = Annotated[int, "long"]
BlockIndex = Annotated[int, "block"]
Ints = tuple[int, ...]
Longs = Annotated[Ints, "long"]
Floats = tuple[float, ...]
Strings = tuple[str, ...]

_ANNOTATED_TYPES: dict[Any, AttrType] = {
    bool: AttrType.BOOLEAN,
    int: AttrType.INT,
    Long: AttrType.LONG,
    BlockIndex: AttrType.BLOCK,
    float: AttrType.FLOAT,
    str: AttrType.STRING,
    Ints: AttrType.INTS,
    Longs: AttrType.LONGS,
    Floats: AttrType.FLOATS,
    Strings: AttrType.STRINGS,
}
_ELEMENTS = {
    AttrType.BOOLEANS: AttrType.BOOLEAN,
    AttrType.INTS: AttrType.INT,
    AttrType.LONGS: AttrType.LONG,
    AttrType.FLOATS: AttrType.FLOAT,
    AttrType.STRINGS: AttrType.STRING,
    AttrType.BLOCKS: AttrType.BLOCK,
}
_LISTS = {element: kind for kind, element in _ELEMENTS.items()}

HINTS = frozenset(
    {
        *("op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "force_cpu", "is_test"),
        *("use_cudnn", "workspace_size_MB", "exhaustive_search", "use_mkldnn", "use_quantizer"),
        *("Scale_in", "Scale_out", "Scale_in_eltwise", "Scale_weights", "Scale_x", "Scale_y"),
        *("scale_x", "scale_y", "scale_out", "fuse_brelu_threshold", "x_data_format", "y_data_format"),
        *("quantization_type", "skip_quant", "activation_bits", "quantize_weight_bits"),
        *("out_threshold", "out_scale", "out_min", "out_max"),
    }
)
"""Bookkeeping, and tuning for Fluid's own kernels. Unless a definition asks for one, it cannot change a result."""

HINT_SUFFIXES = (".min", ".max", "_quant_scale")
"""After the name of an input, these make those of the notes that Fluid's quantization leaves for other engines."""

FROM_CONTEXT = ("random", "effects")
"""The keyword parameters of a definition that are not attributes."""


def keyword_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """By the attribute's name. The parameter has an underscore after it where Python reserves it, as in `lambda_`."""
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name.removesuffix("_"): each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}


def positional_kinds(function: Callable[..., Any]) -> list[tuple[type, ...]]:
    """The classes named in the annotation of each positional parameter, inside lists and unions too, or Value."""

    def classes(annotation: Any) -> tuple[type, ...]:
        return tuple(each for inner in get_args(annotation) for each in classes(inner)) or (annotation,)

    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [
        classes(Value if each.annotation is each.empty else each.annotation)
        for each in parameters
        if each.kind is not each.KEYWORD_ONLY
    ]


def declared_types(parameters: Mapping[str, inspect.Parameter]) -> dict[str, AttrType]:
    return {name: _ANNOTATED_TYPES[each.annotation] for name, each in parameters.items() if name not in FROM_CONTEXT}


def _natural_type(value: Any) -> AttrType:
    if isinstance(value, list | tuple | np.ndarray):
        kinds = {_natural_type(element) for element in value} or {AttrType.INT}
        widest = next((kind for kind in (AttrType.FLOAT, AttrType.LONG) if kind in kinds), None)
        return _LISTS[kinds.pop() if widest is None else widest]
    if isinstance(value, bool | np.bool_):
        return AttrType.BOOLEAN
    if isinstance(value, int | np.integer):
        return AttrType.INT if -(2**31) <= value < 2**31 else AttrType.LONG
    return AttrType.STRING if isinstance(value, str) else AttrType.FLOAT


def _stored(value: Any, kind: AttrType) -> Any:
    if kind in _ELEMENTS:
        return tuple(_stored(element, _ELEMENTS[kind]) for element in value)
    if isinstance(value, str) != (kind == AttrType.STRING):
        raise TypeError
    if kind == AttrType.FLOAT:
        with np.errstate(over="ignore"):
            return float(np.float32(float(value)))  # as in a file, so that saving changes no result
    if kind in (AttrType.STRING, AttrType.BOOLEAN):
        return str(value) if kind == AttrType.STRING else bool(value)
    limit = 2**63 if kind == AttrType.LONG else 2**31
    if value != int(value) or not -limit <= value < limit:
        raise ValueError
    return int(value)


def typed_attribute(name: str, value: Any, kind: AttrType | None) -> Attribute:
    """`value` stored as `kind`, or with no kind as whatever suits it."""
    try:
        kind = _natural_type(value) if kind is None else kind
        return Attribute(kind, _stored(value, kind))
    except (TypeError, ValueError, KeyError, OverflowError):
        wanted = "numbers or text" if kind is None else kind.name.lower()
        raise OperandError(f"the attribute {name} takes {wanted}, got {value!r}") from None
