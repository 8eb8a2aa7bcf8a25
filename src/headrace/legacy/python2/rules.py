"""Expressions whose meaning has changed become calls of `helpers`. New nodes take the place of the old."""

import ast
from typing import Any

from headrace.legacy.python2.attributes import NAMES
from headrace.legacy.python2.syntax import HELPERS, Parsed

_ORDERS = {ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"}
_TYPES_WITH_OLD_CALLS = {"str", "bytes", "bytearray", "xrange"}
_GIVING_NO_BYTES = {
    *("abs", "float", "globals", "int", "isinstance", "len", "locals", "range", "str", "super", "vars", "xrange"),
    *("add", "append", "endswith", "extend", "has_key", "join", "lower", "split", "startswith", "strip", "write"),
    *("viewitems", "viewkeys", "viewvalues"),  # which must stay views
}


def _helper(name: str, place: ast.AST) -> ast.expr:
    return ast.copy_location(
        ast.Attribute(ast.copy_location(ast.Name(HELPERS, ast.Load()), place), name, ast.Load()), place
    )


def _call(name: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_helper(name, place), list(arguments), []), place)


def _last_name(x: ast.expr) -> str:
    return x.id if isinstance(x, ast.Name) else x.attr if isinstance(x, ast.Attribute) else ""


def _is_ours(x: ast.expr) -> bool:
    """As the chain of calls that a print statement has become."""
    while isinstance(x, ast.Call | ast.Attribute):
        x = x.func if isinstance(x, ast.Call) else x.value
    return isinstance(x, ast.Name) and x.id == HELPERS


def _is_number(x: ast.expr, *kinds: type) -> bool:
    if isinstance(x, ast.Call):
        return isinstance(x.func, ast.Name) and x.func.id == "len" and int in kinds
    return isinstance(x, ast.Constant) and type(x.value) in kinds


def _is_literal(x: ast.expr) -> bool:
    return isinstance(x, ast.Constant) and type(x.value) is str


def rewrite(parsed: Parsed) -> None:
    """Children come before their parents, with no recursion: a long sum is a deep tree."""
    rules, nodes = _Rules("division" in parsed.futures), list(ast.walk(parsed.tree))
    rules.names = {node: _last_name(node.func) for node in nodes if isinstance(node, ast.Call) and not _is_ours(node)}
    rules.numbers = {node for node in nodes if isinstance(node, ast.expr) and _is_number(node, int, float)}
    for node in reversed(nodes):
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = map(rules.applied, value)
            elif isinstance(value, ast.AST):
                setattr(node, name, rules.applied(value))


class _Rules:
    """Each method named after a kind of node gives its replacement, or None."""

    def __init__(self, divides_truly: bool) -> None:
        self._divides_truly = divides_truly
        self.names: dict[ast.Call, str] = {}
        """Of what each of the user's calls called, before any rule."""
        self.numbers: set[ast.expr] = set()

    def applied(self, node: Any) -> Any:
        rule = getattr(self, f"_{type(node).__name__.lower()}", None)
        return (rule and rule(node)) or node

    def _constant(self, node: ast.Constant) -> ast.expr | None:
        return _call("marked", node, node) if node.kind == "u" else None

    def _attribute(self, node: ast.Attribute) -> ast.expr | None:
        if isinstance(node.ctx, ast.Load) and node.attr in NAMES:
            return _call("attribute", node, node.value, ast.copy_location(ast.Constant(node.attr), node))
        return None

    def _subscript(self, node: ast.Subscript) -> ast.expr | None:
        if isinstance(node.value, ast.Name):  # which can be evaluated again
            for part in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
                for end in ("lower", "upper") if isinstance(part, ast.Slice) else ():
                    if not isinstance(value := getattr(part, end), ast.Constant | ast.UnaryOp | None):
                        setattr(part, end, _call("bound", value, value, node.value))
        return (
            _call("item", node, node)
            if isinstance(node.ctx, ast.Load) and not isinstance(node.slice, ast.Slice)
            else None
        )

    def _call(self, node: ast.Call) -> ast.expr | None:
        if (name := self.names.get(node)) is None:
            return None
        if name in _TYPES_WITH_OLD_CALLS:
            node.func = _call("callee", node.func, node.func)
        elif any(each.arg == "data" for each in node.keywords):
            node.func = _call("taking_data", node.func, node.func)
        return None if name in _GIVING_NO_BYTES else _call("result", node, node)

    def _binop(self, node: ast.BinOp) -> ast.expr | None:
        if isinstance(node.op, ast.Mod) and node.left not in self.numbers:
            return _call("modulo", node, node.left, node.right)
        if isinstance(node.op, ast.Div) and not self._divides_truly:
            return _call("divide", node, node.left, node.right)
        return None

    def _augassign(self, node: ast.AugAssign) -> ast.stmt | None:
        if not isinstance(node.op, ast.Mod) and (self._divides_truly or not isinstance(node.op, ast.Div)):
            return None
        update, target = "modulo_in_place" if isinstance(node.op, ast.Mod) else "divide_in_place", node.target
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            return ast.copy_location(ast.Assign([target], _call(update, node, old, node.value)), node)
        target.value = _call("Updating", target, target.value, _helper(update, target))
        return None

    def _assign(self, node: ast.Assign) -> None:
        for target in node.targets:
            if isinstance(target, ast.Attribute) and target.attr == "data":
                target.value = _call("Setting", target, target.value)

    def _compare(self, node: ast.Compare) -> ast.expr | None:
        [test, *others], left, right = node.ops, node.left, node.comparators[0]
        if others:
            return None
        if type(test) in _ORDERS and not {left, right} <= self.numbers:
            return _call(_ORDERS[type(test)], node, left, right)
        if isinstance(test, ast.Eq | ast.NotEq) and _is_literal(right):
            node.left = _call("beside_literal", left, left, right)
        elif isinstance(test, ast.Eq | ast.NotEq) and _is_literal(left):
            node.comparators = [_call("beside_literal", right, right, left)]
        elif isinstance(test, ast.In | ast.NotIn) and left not in self.numbers:
            found = _call("is_in", node, left, right)
            return found if isinstance(test, ast.In) else ast.copy_location(ast.UnaryOp(ast.Not(), found), node)
        return None

    def _for(self, node: ast.For | ast.comprehension) -> None:
        node.iter = _call("each", node.iter, node.iter)

    _comprehension = _for
