"""Errors about sizes: refusing absurd ones, and stating all of them as the user knows them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from headrace.errors import OperandError
from headrace.graph import Value
from headrace.graph.core import topological
from headrace.graph.heap import HeapWords
from headrace.sizes import Shape, symbols_of

ShowShape = Callable[[Shape], list[int]]

MAX_ELEMENTS = 2**38
"""A terabyte of float32. Windows count too: they take no memory, but so many would take hours."""

MAX_RANK = 32
"""What every version of NumPy can hold."""


def refuse_absurd_sizes(outputs: Mapping[str, Value], inputs: Iterable[Value], show: ShowShape) -> None:
    """Raise OperandError if a value on the way from `inputs` to `outputs` is beyond any machine."""
    for value in reversed(topological(outputs.values(), known=set(inputs))):
        shape = show(value.shape)
        if (value.rank > MAX_RANK or abs(math.prod(shape)) > MAX_ELEMENTS) and not isinstance(value.op, HeapWords):
            raise OperandError(f"computing {', '.join(outputs)} takes {value.dtype}{shape}, which is too large")


@contextmanager
def sizes_shown(inputs: Iterable[Value], show: ShowShape) -> Iterator[None]:
    """In an OperandError from this block, put numbers in place of the symbols for the sizes of `inputs`."""
    try:
        yield
    except OperandError as error:
        symbols = symbols_of(*(size for value in inputs for size in value.shape))
        numbers = {repr(symbol): str(show((symbol,))[0]) for symbol in symbols}
        raise OperandError(re.sub(r"\w+", lambda word: numbers.get(word[0], word[0]), str(error)), error.hint) from None
