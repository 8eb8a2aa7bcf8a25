"""A matmul of narrow integers, as one of 32-bit words that each hold a few terms. The usual schedule then serves it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from headrace.kernels.expressions import Apply, Buffer, Const, Element, Expr, apply, cast_to, substitute, transform
from headrace.kernels.group import Group, Range
from headrace.kernels.statements import Kernel
from headrace.kernels.target import WIDENING, Dot, Target

_WORD = np.dtype("int32")


def in_words(group: Group, target: Target) -> tuple[Group, Callable[[Kernel], Kernel]]:
    """Also gives what points its kernels back at the real buffers. Any other group stays as it is.

    The first factor must lie in memory along the last reduced range, perhaps with padding.
    """
    if not group.is_matmul or group.reductions[0].dtype != _WORD:
        return group, lambda kernel: kernel
    [reduction], (*outer, last), dot = group.reductions, group.reduced, target.dot
    assert dot is not None
    if dot == WIDENING:
        term = reduction.term.with_operands(*(cast_to(factor, dot.first) for factor in reduction.term.operands))
        return group.with_results([replace(reduction, term=term)]), lambda kernel: kernel
    word, views = Range.named(last.symbol.text, last.extent // dot.terms), dict[Buffer, Buffer]()
    a, b = (
        [substitute([factor], {last.symbol: word.symbol * dot.terms + term})[0] for term in range(dot.terms)]
        for factor in reduction.term.operands
    )
    [first] = transform(a[:1], partial(_as_word, dot, views))
    term = Apply(dot.name, (first, _packed(b, dot)), _WORD)
    words = replace(group.with_results([replace(reduction, term=term)]), reduced=(*outer, word))
    return words, lambda kernel: kernel.on({view: buffer for buffer, view in views.items()})


def _as_word(dot: Dot, views: dict[Buffer, Buffer], expr: Expr) -> Expr:
    if expr.dtype != dot.first:
        return expr
    if isinstance(expr, Element):
        view = views.setdefault(expr.buffer, Buffer(expr.buffer.name, _WORD, expr.buffer.size // dot.terms))
        return replace(expr, buffer=view, index=expr.index // dot.terms)
    if isinstance(expr, Const):
        return Const(np.full(dot.terms, expr.value, dot.first).view(_WORD).item(), _WORD)
    assert isinstance(expr, Apply) and expr.name == "where"
    return replace(expr, dtype=_WORD)


def _packed(terms: list[Expr], dot: Dot) -> Expr:
    bits = 8 * dot.first.itemsize
    masked = (apply("bitwise_and", cast_to(term, _WORD), 2**bits - 1) for term in terms)
    return reduce(partial(apply, "bitwise_or"), (apply("left_shift", x, n * bits) for n, x in enumerate(masked)))
