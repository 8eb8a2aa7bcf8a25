"""Walking one scope of a syntax tree."""

import ast
from collections.abc import Iterator


def own_nodes(scope: ast.AST, scopes: tuple[type[ast.AST], ...]) -> Iterator[ast.AST]:
    """All that is under `scope`, down to the `scopes` inside it, whose kinds differ between Python 2 and 3."""
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, scopes):
            pending += ast.iter_child_nodes(node)
