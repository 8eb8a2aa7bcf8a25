"""Nested lists, tuples and dictionaries, which loops and branches take and return."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from headrace.errors import user_line
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.layers.utils")


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a level of nesting, and not a leaf."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str)


def _children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def flatten(nest: Any) -> list[Any]:
    """The leaves in order, which in a dictionary is that of the sorted keys."""
    return [leaf for child in _children(nest) for leaf in flatten(child)] if is_sequence(nest) else [nest]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The opposite of `flatten`: those leaves, nested as `structure` is."""
    if (wanted := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {wanted} leaves, but {len(flat_sequence)} were given")
    leaves = iter(flat_sequence)

    def rebuilt(nest: Any) -> Any:
        if not is_sequence(nest):
            return next(leaves)
        children = [rebuilt(child) for child in _children(nest)]
        if isinstance(nest, dict):
            by_key = dict(zip(sorted(nest), children))
            return type(nest)((key, by_key[key]) for key in nest)
        return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)

    return rebuilt(structure)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """`func` of the corresponding leaves, nested as the first structure is."""
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in zip(*map(flatten, structure))])


def _outline(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _outline(child) for key, child in nest.items()}
    return [_outline(child) for child in nest] if is_sequence(nest) else "leaf"


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise ValueError unless they nest alike, and with `check_types` TypeError unless in the same containers."""
    if _outline(nest1) != _outline(nest2):
        raise ValueError(f"the structures differ: {_outline(nest1)} and {_outline(nest2)}")
    if check_types and is_sequence(nest1):
        if type(nest1) is not type(nest2):
            raise TypeError(f"the structures differ: a {type(nest1).__name__} and a {type(nest2).__name__}")
        for pair in zip(_children(nest1), _children(nest2)):
            assert_same_structure(*pair)


def hold_mutable_vars(structure: Any) -> bool:
    """Whether there is a second level of nesting."""
    return any(map(is_sequence, structure))


def copy_mutable_vars(structure: Any) -> Any:
    """The same leaves in new containers."""
    return map_structure(lambda leaf: leaf, structure)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """`n` copies of one `dtype`, or a list of `n` things that convert to it. An error calls the argument `name`."""
    if isinstance(value, dtype):
        return [value] * n
    with suppress(TypeError, ValueError):
        given = list(value)
        if len(list(map(dtype, given))) == n:
            return given
    raise user_line().error(f"{name} must be one {dtype.__name__} or a list of {n}, got {value!r}")
