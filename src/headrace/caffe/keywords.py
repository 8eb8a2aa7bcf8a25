"""Python values as the fields of a layer's message."""

from collections.abc import Mapping, MutableSequence
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np

from headrace.errors import OperandError, blame, user_line
from headrace.program.caffe.schema import Message, pb


def param_name_dict() -> dict[str, str]:
    """For each type of layer, its field without `_param`: "InnerProduct" has "inner_product"."""
    fields = [each for each in pb.LayerParameter.DESCRIPTOR.fields if each.name.endswith("_param")]
    # Backwards, since a fork's layer may borrow the message of one of Caffe's.
    return {each.message_type.name.removesuffix("Parameter"): each.name.removesuffix("_param") for each in fields[::-1]}


_own_fields = cache(param_name_dict)


def assign_proto(proto: Message, name: str, val: Any) -> None:
    """Set a field. A dict fills a message, and a repeated field is extended by a list or by a single value."""
    with blame(user_line(), "assign_proto"):
        _assign(proto, name, val)


def set_layer_keyword(layer: Message, type_name: str, keyword: str, value: Any) -> None:
    """A keyword is a field of the type's own message, or else of the layer. Raises OperandError."""
    own = _own_fields().get(type_name)
    places = [getattr(layer, f"{own}_param"), layer] if own else [layer]
    for place in places:
        if keyword in place.DESCRIPTOR.fields_by_name:
            return _assign(place, keyword, value)
    holders = [
        f"{each.name}=dict({keyword}=...)"
        for each in layer.DESCRIPTOR.fields
        if each.name.endswith("_param") and keyword in each.message_type.fields_by_name
    ]
    hint = f"write {' or '.join(holders[:3])}" if holders else _guess(keyword, *places)
    raise OperandError(f"there is no parameter {keyword!r}", hint)


def _assign(message: Message, name: str, value: Any) -> None:
    field = message.DESCRIPTOR.fields_by_name.get(name)
    if field is None:
        raise OperandError(f"{message.DESCRIPTOR.name} has no field {name!r}", _guess(name, message))
    if isinstance(value, np.ndarray):
        value = value.tolist()
    current = getattr(message, name)
    try:
        if isinstance(current, MutableSequence):
            for item in value if isinstance(value, list | tuple | range | MutableSequence) else [value]:
                if field.message_type:
                    _fill(current.add(), item)  # type: ignore[attr-defined]
                else:
                    current.append(_scalar(field, item))
        elif field.message_type:
            _fill(current, value)
        else:
            setattr(message, name, _scalar(field, value))
    except (TypeError, ValueError) as error:
        raise OperandError(f"{name} cannot be {value!r}: {error}") from None


def _fill(message: Message, value: Any) -> None:
    if isinstance(value, Mapping):
        for name, item in value.items():
            _assign(message, name, item)
    elif isinstance(value, type(message)):
        message.MergeFrom(value)
    else:
        raise TypeError(f"it takes a dict of the fields of {message.DESCRIPTOR.name}")


def _scalar(field: Any, value: Any) -> Any:
    """The protobuf of Caffe's time took NumPy's scalars everywhere, and True for 1."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, bool) and field.type != field.TYPE_BOOL else value


def _guess(name: str, *messages: Message) -> str:
    close = get_close_matches(str(name), [field.name for each in messages for field in each.DESCRIPTOR.fields], 1)
    return f"did you mean {close[0]}?" if close else ""
