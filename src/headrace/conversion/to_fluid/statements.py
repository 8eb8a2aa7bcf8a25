"""The body of the function that builds a net, with variables named as in the source."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from headrace.conversion.calls import Call, Input, IsTest, Item, NameOf, Network, Node, Parameter
from headrace.conversion.to_fluid.naming import first_free, identifier

_RESERVED = {"fluid", "layers", "param", "is_test", "float", "os", "build", "inputs", "load_weights"}
_WIDTH, _INDENT = 120, "    "
_LONGEST_INLINED = 72


def literal(value: Any) -> str:
    """Text stays text, whatever it holds."""
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() else ascii(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


class Body:
    def __init__(self, network: Network) -> None:
        self._network, self._names = network, dict[Node, str]()
        nodes, readers = network.nodes(), network.reader_counts()
        self._items: dict[Node, list[Item]] = defaultdict(list)
        self._inlined: set[Node] = set()
        outputs = {node for _, node in network.outputs}
        for node in nodes:
            if isinstance(node, Item):
                self._items[node.args[0]].append(node)
                self._inlined.discard(node.args[0])
            elif isinstance(node, Call) and not node.name and readers[node] == 1 and node not in outputs:
                self._inlined |= {node} if len(self._call(node)) <= _LONGEST_INLINED else set()
        self._statements = [node for node in nodes if isinstance(node, Call) and node not in self._inlined]
        self._name_variables()

    def _reads(self, node: Node) -> Iterator[Node]:
        for source in node.sources():
            yield from self._reads(source) if source in self._inlined else [source]

    def _name_variables(self) -> None:
        """A name is used again once its value is dead, as by a layer that works in place."""
        last_read = {each: at for at, node in enumerate(self._statements) for each in self._reads(node)}
        last_read |= {node: len(self._statements) for _, node in self._network.outputs}
        busy_until = dict.fromkeys(_RESERVED, math.inf)

        def name(node: Node, at: int) -> None:
            wanted = _wanted_name(node)
            self._names[node] = first_free(wanted, lambda each: busy_until.get(each, at) > at)
            busy_until[self._names[node]] = last_read.get(node, at + 1)

        for each in self._network.inputs:
            name(each, -1)
        for at, statement in enumerate(self._statements):
            for node in self._items.get(statement, [statement]):
                name(node, at)

    def names(self, nodes: Sequence[Node]) -> str:
        return ", ".join(self._names[node] for node in nodes)

    def lines(self) -> Iterator[str]:
        for node in self._statements:
            opening, arguments = f"{self._targets(node)} = layers.{node.function}(", self._arguments(node)
            if len(line := f"{_INDENT}{opening}{', '.join(arguments)})") <= _WIDTH:
                yield line
            else:
                yield from (_INDENT + opening, *_filled(self._pieces(node)), _INDENT + ")")
        yield f"{_INDENT}return {self.names([node for _, node in self._network.outputs])}"

    def _targets(self, node: Call) -> str:
        if node not in self._items:
            return self._names[node]
        names = {item.index: self._names[item] for item in self._items[node]}
        return ", ".join(names.get(index, "_") for index in range(self._items[node][0].count))

    def _call(self, node: Call) -> str:
        return f"layers.{node.function}({', '.join(self._arguments(node))})"

    def _arguments(self, node: Node) -> list[str]:
        return [*map(self._text, node.args), *(f"{name}={self._text(each)}" for name, each in node.keywords.items())]

    def _pieces(self, node: Call) -> Iterator[str]:
        """The arguments, between which a line may break. So it may in a long list."""
        for text, given in zip_longest(self._arguments(node), node.args):
            if len(text) > _LONGEST_INLINED and isinstance(given, list):
                *first, last = f"[{self._text(given[0])}", *map(self._text, given[1:])
                yield from (*first, f"{last}]")
            else:
                yield text

    def _text(self, argument: Any) -> str:
        match argument:
            case Call() if argument in self._inlined:
                return self._call(argument)
            case Call() | Input() | Item():
                return self._names.get(argument) or _wanted_name(argument)
            case Parameter():
                return f"param({', '.join([literal(argument.name), *_multipliers(argument)])})"
            case NameOf(parameter):
                return literal(parameter.name)
            case IsTest():
                return "is_test"
            case list():
                return f"[{', '.join(map(self._text, argument))}]"
        return literal(argument)


def _wanted_name(node: Node) -> str:
    return identifier(node.name or (node.function if isinstance(node, Call) else "part"))


def _multipliers(parameter: Parameter) -> list[str]:
    given = {"lr_mult": parameter.lr_mult, "decay_mult": parameter.decay_mult}
    return [f"{name}={literal(each).removesuffix('.0')}" for name, each in given.items() if each != 1]


def _filled(arguments: Iterable[str]) -> list[str]:
    lines = [""]
    for argument in arguments:
        if lines[-1] and len(lines[-1] + argument) + 2 > _WIDTH - 2 * len(_INDENT):
            lines.append("")
        lines[-1] += f" {argument},"
    return [2 * _INDENT + line.lstrip() for line in lines]
