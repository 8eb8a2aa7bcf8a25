"""A net as calls of `fluid.layers`: the one description that is both printed as Python and built as a Program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from headrace.errors import Origin
from headrace.runtime.scope import Array
from headrace.traversal import post_order

_serial_numbers = count()


@dataclass(eq=False)
class Parameter:
    """As an argument, it stands for its ParamAttr."""

    name: str
    values: Array
    lr_mult: float = 1
    decay_mult: float = 1
    is_constant: bool = False
    """Whether it is no weight of the source, and is stored only because Fluid needs it to be."""


@dataclass(frozen=True)
class NameOf:
    parameter: Parameter


@dataclass(frozen=True)
class IsTest:
    """The argument `is_test` of the function that builds the net."""


@dataclass(eq=False, repr=False)
class Node:
    """A variable. Arguments are other nodes, the three classes above, plain data, and lists of those."""

    args: Sequence[Any] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    """What the source calls it, if anything."""
    origin: Origin | None = None
    serial: int = field(default_factory=partial(next, _serial_numbers))

    def leaves(self) -> Iterator[Any]:
        for each in (*self.args, *self.keywords.values()):
            yield from each if isinstance(each, list) else [each]

    def sources(self) -> list[Node]:
        return [each for each in self.leaves() if isinstance(each, Node)]


@dataclass(eq=False, repr=False, kw_only=True)
class Input(Node):
    shape: list[int]
    """With -1 for the batch."""
    is_resizable: bool
    """Whether it takes other sizes after its channels too."""


@dataclass(eq=False, repr=False, kw_only=True)
class Call(Node):
    function: str


@dataclass(eq=False, repr=False, kw_only=True)
class Item(Node):
    """One of the results of its argument."""

    index: int
    count: int


@dataclass(eq=False, repr=False, kw_only=True)
class Refusal(Node):
    """What Fluid cannot compute. That matters only if an output needs it."""

    reason: str


class _Layers:
    def __getattr__(self, function: str) -> Callable[..., Call]:
        return lambda *args, **keywords: Call(args, keywords, function=function)


layers = _Layers()
"""`layers.relu(x)` describes that call."""


@dataclass
class Network:
    name: str
    inputs: list[Input]
    outputs: list[tuple[str, Node]]
    notes: list[str] = field(default_factory=list)
    """What the user should know of the conversion."""

    def nodes(self) -> list[Node]:
        """What the outputs need, in the order of the source."""
        return sorted(post_order([node for _, node in self.outputs], Node.sources), key=lambda node: node.serial)

    def reader_counts(self) -> Counter[Node]:
        read = [source for node in self.nodes() for source in node.sources()]
        return Counter(read + [node for _, node in self.outputs])

    def parameters(self) -> list[Parameter]:
        leaves = (
            each.parameter if isinstance(each, NameOf) else each for node in self.nodes() for each in node.leaves()
        )
        return list(dict.fromkeys(each for each in leaves if isinstance(each, Parameter)))
