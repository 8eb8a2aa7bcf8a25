"""Giving all the outputs of an operator one gradient rule, or none."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, TypeAlias

import numpy as np

from headrace import graph as g
from headrace.errors import ProgramError
from headrace.graph import Value
from headrace.graph.core import Array
from headrace.sizes import total

JointRule: TypeAlias = Callable[[Sequence[Value], list[Value], Sequence[Value]], Sequence[Value]]
"""From the inputs, the outputs and the outputs' cotangents, to the inputs' cotangents."""


def with_joint_gradient(inputs: Sequence[Value], outputs: Sequence[Value], rule: JointRule) -> list[Value]:
    """The rule is applied once, with zeros for an output that no gradient reaches."""
    plain, floats = list(map(g.stop_gradient, outputs)), _floats(outputs)
    apply = partial(_apply, rule, len(inputs))
    if len(floats) <= 1:
        return [g.with_gradient(y, [*inputs, *plain], apply) if y in floats else y for y in outputs]
    # A primitive's rule sees one cotangent, so they meet end to end in that of a carrier, whose value nothing reads.
    zeros = g.full([total(y.size for y in floats)], 0, np.result_type(*(y.dtype for y in floats)))
    carrier = g.with_gradient(zeros, [*inputs, *plain], apply)
    return [
        g.with_gradient(y, [carrier, *_floats(plain[:at])], _into_carrier) if y in floats else y
        for at, y in enumerate(outputs)
    ]


def with_refused_gradient(inputs: Sequence[Value], outputs: Sequence[Value], message: str) -> list[Value]:
    """The gradient fails when it is computed, and no sooner: loops trace those of their data too, and drop them."""

    def rule(cotangent: Value, *sources: Value) -> list[Value | None]:
        refused = g.host_call(_refuse, [cotangent], [(x.shape, x.dtype) for x in sources], message=message)
        return [each if each.dtype.kind == "f" else None for each in refused]

    return [g.with_gradient(y, inputs, rule) if y.dtype.kind == "f" else y for y in outputs]


@g.host_function
def _refuse(cotangent: Array, *, message: str) -> NoReturn:
    raise ProgramError(message)


def _floats(values: Sequence[Value]) -> list[Value]:
    return [x for x in values if x.dtype.kind == "f"]


def _into_carrier(cotangent: Value, carrier: Value, *earlier: Value) -> list[Value | None]:
    start = total(y.size for y in earlier)
    flat = g.cast(g.reshape(cotangent, [cotangent.size]), carrier.dtype)
    return [g.pad(flat, [(start, carrier.size - start - flat.size)]), *[None] * len(earlier)]


def _apply(rule: JointRule, count: int, cotangent: Value, *sources: Value) -> list[Value | None]:
    inputs, outputs = sources[:count], list(sources[count:])
    sizes = [y.size for y in _floats(outputs)]
    parts = iter([cotangent] if len(sizes) == 1 else g.split(cotangent, sizes, 0))
    arriving = [
        g.cast(g.reshape(next(parts), y.shape), y.dtype) if y.dtype.kind == "f" else g.zeros_like(y) for y in outputs
    ]
    gradients = rule(inputs, outputs, arriving)
    return [*(dx if x.dtype.kind == "f" else None for x, dx in zip(inputs, gradients)), *[None] * len(outputs)]
