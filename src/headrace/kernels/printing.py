"""Kernels as text, for people to read."""

from collections import Counter
from collections.abc import Iterator, Sequence

from headrace.kernels.expressions import AcrossLanes, AddressOf, Apply, Const, Element, Expr, Index, Variable, walk
from headrace.kernels.statements import (
    Assign,
    Barrier,
    Block,
    Break,
    CallLibrary,
    Continue,
    Fail,
    Hold,
    If,
    Kernel,
    Lanes,
    Let,
    Loop,
    Prefetch,
    Repeat,
    TransposeLanes,
)


def describe(kernel: Kernel) -> str:
    return "\n".join([f"kernel {kernel.name}, for task in range({kernel.tasks}):", *_block(kernel.body)])


def _block(block: Block) -> Iterator[str]:
    for statement in block:
        match statement:
            case Let(symbol, value):
                lines = _spell(f"let {symbol} = {{}}", [value])
            case Assign(targets, values):
                holes = ", ".join(["{}"] * len(targets))
                lines = _spell(f"{holes} = {holes}", [*targets, *values])
            case TransposeLanes(variables):
                lines = _spell("transpose the lanes of" + " {}" * len(variables), variables)
            case Hold(variables):
                lines = _spell("hold" + " {}" * len(variables), variables)
            case Prefetch(elements):
                lines = _spell("prefetch" + " {}" * len(elements), elements)
            case CallLibrary(routine, tensors, numbers):
                lines = _spell(f"{routine}({'{}, ' * len(tensors)}{', '.join(map(str, numbers))})", tensors)
            case Fail(condition):
                lines = _spell("fail if {}", [condition])
            case Loop(symbol, start, stop, body, step):
                lines = [f"for {symbol} in range({start}, {stop}, {step}):", *_block(body)]
            case Lanes(symbol, start, count, body):
                lines = [f"{count} lanes of {symbol} from {start}:", *_block(body)]
            case Repeat(body):
                lines = ["repeat:", *_block(body)]
            case Break() | Continue() | Barrier():
                lines = [type(statement).__name__.lower()]
            case If(condition, body, otherwise):
                lines = [
                    *_spell("if {}:", [condition]),
                    *_block(body),
                    *(["else:", *_block(otherwise)] if otherwise else []),
                ]
        yield from (f"  {line}" for line in lines)


def _spell(template: str, roots: Sequence[Expr]) -> list[str]:
    """A line for each shared subexpression, then the template filled in."""
    uses = Counter([*roots, *(operand for expr in walk(roots) for operand in expr.operands)])
    text: dict[Expr, str] = {}
    lines: list[str] = []
    for expr in walk(roots):
        text[expr] = _node(expr, text)
        if uses[expr] > 1 and isinstance(expr, Apply):
            lines.append(f"t{len(lines)} = {text[expr]}")
            text[expr] = f"t{len(lines) - 1}"
    return [*lines, template.format(*(text[root] for root in roots))]


def _node(expr: Expr, text: dict[Expr, str]) -> str:
    match expr:
        case Const(value) | Index(value) | Variable(value):
            return str(value)
        case Element(buffer, index, offset, when):
            return (
                f"{buffer.name}[{index}{f' + {text[offset]}' if offset else ''}{f' if {text[when]}' if when else ''}]"
            )
        case Apply(name, arguments, dtype):
            function = f"{name}<{dtype}>" if name.endswith("cast") else name
            return f"{function}({', '.join(text[argument] for argument in arguments)})"
        case AddressOf(buffer):
            return f"&{buffer.name}"
        case AcrossLanes(combiner, term):
            return f"{combiner}_lanes({text[term]})"
    raise AssertionError(f"{expr} has not been scheduled")
