"""Walking graphs without recursion, however deep they are."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node")


def post_order(
    roots: Iterable[Node], children: Callable[[Node], Iterable[Node]], known: Container[Node] = ()
) -> list[Node]:
    """Each node once, after its children. The search stops short of `known` nodes."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending: list[Iterator[Node]] = [iter(roots)]
    while True:
        for node in pending[-1]:
            if node not in seen and node not in known:
                seen.add(node)
                if below := children(node):
                    path.append(node)
                    pending.append(iter(below))
                    break
                order.append(node)
        else:
            if not path:
                return order
            order.append(path.pop())
            pending.pop()
