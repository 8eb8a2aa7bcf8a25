"""Checking what was read from JSON against the annotations of the code that will use it."""

import reprlib
from dataclasses import MISSING, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict


def require_type(value: Any, wanted: Any, name: str) -> None:
    """Raises a ValueError that names the part which does not fit.

    A dataclass or TypedDict stands for a dict of its fields, which may have others too, and a tuple for a list.
    """
    kind, arguments = get_origin(wanted) or wanted, get_args(wanted)
    if kind is UnionType:  # only of one type and None
        return None if value is None else require_type(value, arguments[0], name)
    is_record = is_dataclass(kind) or is_typeddict(kind)
    types = (dict,) if is_record else {float: (int, float), tuple: (list,)}.get(kind, (kind,))
    if (kind is not Any and type(value) not in types) or (kind is tuple and len(value) != len(arguments)):
        raise ValueError(f"{name} cannot be {reprlib.repr(value)}")
    parts: list[tuple[str | int, Any]]
    if is_record:
        for key in sorted(_required(kind) - value.keys()):
            raise ValueError(f"{name} has no {key}")
        parts = [(key, each) for key, each in get_type_hints(kind).items() if key in value]
    elif kind is dict:
        parts = [(key, arguments[1]) for key in value]
    else:
        parts = list(enumerate(arguments * len(value) if kind is list else arguments))
    for key, each in parts:
        require_type(value[key], each, f"{name}[{key!r}]")


def _required(record: Any) -> set[str]:
    if is_typeddict(record):
        return set(record.__required_keys__)
    return {each.name for each in fields(record) if each.default is each.default_factory is MISSING}
