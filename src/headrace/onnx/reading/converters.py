"""The table of what each type of node becomes.

A converter's positional parameters are the node's inputs, and its keyword parameters the attributes. A name that moved
from one to the other between opsets is a positional parameter, and may be given either way.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from headrace.onnx.reading.tensors import Tensor

Held = Tensor | list[Tensor] | None
"""A tensor, a sequence of them, or an optional one that is absent."""

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Body:
    """A graph in an attribute. Calling it appends its operators."""

    run: Callable[[Sequence[Held]], list[Held]]
    outputs: int


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    """Gives one result, or a tuple. It may ask for the opset as `version`, and for the number of `outputs`."""
    parameters: frozenset[str]
    takes_sequences: bool


CONVERTERS: dict[str, Converter] = {}


def converts(*op_types: str, attributes: str = "", takes_sequences: bool = False) -> Callable[[Function], Function]:
    """`attributes` names those that the function takes as `**keywords`."""

    def register(function: Function) -> Function:
        parameters = frozenset([*inspect.signature(function).parameters, *attributes.split()])
        CONVERTERS.update(dict.fromkeys(op_types, Converter(function, parameters, takes_sequences)))
        return function

    return register
