"""From Python 2's syntax to a tree of Python 3's. fissix parses it, and some tokens are changed within their lines."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fissix import pytree
from fissix.pgen2 import driver, parse, pgen, token
from fissix.pgen2.tokenize import TokenError

from headrace.legacy.python2 import literals

HELPERS = "__py2__"
KEYWORD = "__py2_keyword_"
"""Before a name that has since become a keyword."""

_FUTURE = re.compile(r"^from +__future__ +import +(\([^)]*\)|(?:.*\\\n)*[^#\n]*)", re.MULTILINE)


@dataclass
class Parsed:
    futures: set[str]
    tree: Any = None
    targets: dict[str, str] = field(default_factory=dict)
    """What to unpack each made-up name to: that of a parameter which was a tuple, or of a caught exception."""


@cache
def _grammar(has_print: bool) -> Any:
    """fissix's own copy would be a pickle in the user's cache."""
    grammar = pgen.generate_grammar(str(Path(pytree.__file__).with_name("Grammar.txt")))
    for name in ("nonlocal", *["print"] * (not has_print)):
        del grammar.keywords[name]
    return grammar


def _decoded(source: bytes) -> tuple[str, str]:
    """The text and its encoding. Bytes that do not fit that stay bytes."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(re.sub(rb"(?<=.{3})[\x80-\xff]", b"?", source)).readline)[0]
    except SyntaxError:
        encoding = "utf-8"
    text = source.decode(encoding, "surrogateescape")
    return re.sub(r"\r\n?", "\n", text) + "\n", encoding.removesuffix("-sig")


def parsed(source: bytes, path: str, mode: str = "exec", futures: Collection[str] = ()) -> Parsed:
    """Raises SyntaxError."""
    text, encoding = _decoded(source)
    result = Parsed({*futures, *re.findall(r"\w+", " ".join(_FUTURE.findall(text)))})
    lines, grammar = text.split("\n"), _grammar("print_function" not in result.futures)

    def error(message: str, line: int) -> SyntaxError:
        return SyntaxError(message, (path, line, None, lines[min(line, len(lines)) - 1]))

    try:
        concrete = driver.Driver(grammar, pytree.convert).parse_string(text)
    except parse.ParseError as wrong:
        raise error("invalid syntax", wrong.context[1][0]) from None
    except TokenError as wrong:
        raise error(wrong.args[0], wrong.args[1][0]) from None
    except IndentationError as wrong:
        raise error(wrong.msg, wrong.lineno or 1) from None
    editor = _Editor(result, grammar, encoding, has_docstrings=mode == "exec")
    for node in list(concrete.post_order()):
        try:
            editor.edit(node)
        except (ValueError, SyntaxError) as wrong:
            raise error(str(wrong), node.get_lineno()) from None

    edited = "".join(_without_comments(leaf.prefix) + leaf.value for leaf in concrete.leaves()).expandtabs()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result.tree = ast.parse(edited, path, mode)
    except SyntaxError as wrong:
        raise error(wrong.msg, wrong.lineno or 1) from None
    _forget_moved_columns(result.tree, lines, edited.split("\n"))
    return result


def _without_comments(space: str) -> str:
    return re.sub("#.*", "", space)


def _forget_moved_columns(tree: ast.AST, before: list[str], after: list[str]) -> None:
    """Or a traceback would point at the wrong part of the user's line."""
    moved = {number for number, (old, new) in enumerate(zip(before, after), 1) if not old.startswith(new)}
    for node in ast.walk(tree):
        if hasattr(node, "lineno") and moved & {node.lineno, node.end_lineno}:  # type: ignore[attr-defined]
            node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]


def _wrap(first: Any, last: Any, before: str, after: str) -> None:
    start, end = next(first.leaves()), [*last.leaves()][-1]
    start.value = before + start.value
    end.value += after


class _Editor:
    """Each method named after a rule of the grammar edits such a node, after its children."""

    def __init__(self, result: Parsed, grammar: Any, encoding: str, has_docstrings: bool) -> None:
        self._result, self._grammar, self._encoding, self._has_docstrings = result, grammar, encoding, has_docstrings

    def edit(self, node: Any) -> None:
        if node.children:
            getattr(self, f"_{self._rule(node)}", lambda _: None)(node)
        elif node.type == token.NUMBER:
            node.value = literals.number(node.value)
        elif node.type == token.STRING and not any(
            x and x.type == token.STRING for x in (node.prev_sibling, node.next_sibling)
        ):
            self._strings(node, [node])
        elif node.value == "<>":
            node.value = "!="
        elif node.type == token.NAME and node.value in ("async", "await", "nonlocal"):
            node.value = KEYWORD + node.value
        elif node.value == "print" and "print" in self._grammar.keywords and self._rule(node.parent) != "print_stmt":
            node.value = f"{HELPERS}.Printing().end()"

    def _rule(self, node: Any) -> str:
        return str(self._grammar.number2symbol.get(node.type))

    def _strings(self, node: Any, leaves: list[Any]) -> None:
        are_unicode = "unicode_literals" in self._result.futures
        values, kinds = zip(*(literals.string(leaf.value, self._encoding, are_unicode) for leaf in leaves))
        value, is_unicode = "".join(values), any(kinds)
        if self._has_docstrings and self._rule(node.parent) == "simple_stmt":  # a class's must be real text
            value, is_unicode = value.encode(self._encoding, "surrogateescape").decode(self._encoding, "replace"), False
        elif is_unicode:
            value = value.encode(errors="surrogateescape").decode(errors="surrogateescape") if not all(kinds) else value
        breaks = ["\n" * leaf.value.count("\n") for leaf in leaves]
        is_plain = leaves[0].value[1:-1] == value and "\\" not in value and not any(breaks)
        spelled = "u" * is_unicode + (leaves[0].value if is_plain else ascii(value))
        for leaf, own in zip(leaves, breaks):
            leaf.value = own
        leaves[0].value = spelled.replace("\t", r"\t") + leaves[0].value
        if len(leaves) > 1 or any(breaks):
            _wrap(leaves[0], leaves[-1], "(", ")")

    def _atom(self, node: Any) -> None:
        first, last = node.children[0], node.children[-1]
        if first.type == token.STRING:
            self._strings(node, node.children)
        elif first.type == token.BACKQUOTE:
            first.value, last.value = f"{HELPERS}.repr_of((", "))"

    def _print_stmt(self, node: Any) -> None:
        keyword, *parts = node.children
        keyword.value = f"{HELPERS}.Printing("
        if parts[0].type == token.RIGHTSHIFT:
            parts[0].value = ""
        else:
            keyword.value += ").item("
        for comma in (each for each in parts[:-1] if each.type == token.COMMA):
            comma.value = ").item("
        if parts[-1].type == token.COMMA:
            parts[-1].value = ")"
        else:
            _wrap(parts[-1], parts[-1], "", ").end()")

    def _exec_stmt(self, node: Any) -> None:
        node.children[0].value = f"{HELPERS}.execute("
        for word in node.children[2:3]:
            word.value = ","
        _wrap(node, node, "", ")")

    def _raise_stmt(self, node: Any) -> None:
        if len(node.children) > 2 and node.children[2].type == token.COMMA:
            _wrap(node.children[1], node, f" {HELPERS}.exception(", ")")

    def _except_clause(self, node: Any) -> None:
        if len(node.children) == 4:
            node.children[2].value = " as"
            self._stand_for(node.children[3])

    def _tfpdef(self, node: Any) -> None:
        if self._rule(node.parent) not in ("tfplist", "vfplist", "tfpdef", "vfpdef"):
            self._stand_for(node)

    _vfpdef = _tfpdef

    def _testlist_safe(self, node: Any) -> None:
        _wrap(node, node, "(", ")")

    def _stand_for(self, target: Any) -> None:
        name, leaves = f"__py2_{len(self._result.targets)}__", [*target.leaves()]
        self._result.targets[name] = " ".join(leaf.value for leaf in leaves)
        for leaf in leaves:
            leaf.value, leaf.prefix = "", "\\\n" * leaf.prefix.count("\n")
        leaves[0].value = f" {name}"
