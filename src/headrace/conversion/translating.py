"""Turning a list of operators into calls, after working out all that does not depend on the data."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from headrace.conversion import expansions  # noqa: F401  (which adds rules)
from headrace.conversion.calls import Node, Refusal
from headrace.conversion.operands import Known, Operand, Operation, SizeOf, Sizes, as_sizes
from headrace.conversion.rules import RULES
from headrace.errors import OperandError
from headrace.graph import require
from headrace.graph.closed import Graph
from headrace.graph.facts import Facts, recording
from headrace.graph.interpreter import interpret
from headrace.graph.sources import constant
from headrace.ops.lowering import AnyContext, as_declared, lower
from headrace.ops.registry import OPERATORS
from headrace.ops.values import tensor_of
from headrace.program.desc import OpDesc

_RANDOM = ("dropout", "gaussian_random", "uniform_random")
_RESHAPES = ("reshape2", "flatten2", "squeeze2", "unsqueeze2", "headrace_scalar")


def translate(
    ops: Iterable[OpDesc], values: dict[str, Operand], shape_of: Callable[[str], list[int | None]], label: str
) -> None:
    """Adds the operators' results to `values`. One that cannot be converted is a Refusal."""
    for op in ops:
        operands = {slot: [values[name] for name in names] for slot, names in op.inputs.items() if names}
        operation, results, reason = Operation(op, operands, shape_of, label), {}, "Fluid's layer does not give this"
        try:
            results = _folded(operation, values) or _of_sizes(operation) or _by_rule(operation)
        except OperandError as error:
            reason = str(error)
        sources = [values[name] for name in op.input_names()]
        refusal = Refusal(sources, origin=op.origin, reason=f"{op.type}: {reason}")
        values |= {name: results.get(name, refusal) for name in op.output_names()}


def _folded(operation: Operation, values: Mapping[str, Operand]) -> dict[str, Operand]:
    """A weight that is learned is only reshaped here. Anything more would cut it off from its gradient."""
    op = operation.op
    if op.type == "assign":
        return {op.output_names()[0]: operation.operand("X")}
    known = {name: each for name in op.input_names() if isinstance(each := values[name], Known)}
    weight = next((each.weight for each in known.values() if each.weight), None)
    if len(known) < len(set(op.input_names())) or op.type in _RANDOM or (weight and op.type not in _RESHAPES):
        return {}
    with recording(facts := Facts({})):
        given = {name: constant(each.values, each.values.dtype) for name, each in known.items()}
        results = {name: tensor_of(each) for name, each in lower(op, given, AnyContext(), as_declared).items()}
    tensors = {name: each for name, each in results.items() if each is not None}
    graph = Graph([], list(tensors.values()), facts.findings.measures)
    return {name: Known(each, weight) for name, each in zip(tensors, interpret(graph, []))}


def _of_sizes(operation: Operation) -> dict[str, Operand]:
    """Sizes stay numbers where they can, since Fluid's layers need to know their channels."""
    op = operation.op
    parts = [as_sizes(each) for operands in operation.operands.values() for each in operands]
    joined = [size for part in parts for size in part or ()]
    sizes: Sizes
    if op.type == "shape":
        x = operation.variable("Input")
        sizes = [SizeOf(x, axis) if size is None else size for axis, size in enumerate(operation.shape("Input"))]
    elif op.type == "concat" and None not in parts:
        sizes = joined
    elif op.type == "slice" and len(parts) == 1 and None not in parts:
        sizes = joined[operation["starts"][0] : operation["ends"][0]]
    else:
        return {}
    is_known = all(isinstance(size, int) for size in sizes)
    return {op.output_names()[0]: Known(np.array(sizes, "int32")) if is_known else sizes}


def _by_rule(operation: Operation) -> dict[str, Operand]:
    op = operation.op
    require(op.type in RULES, "no call of fluid.layers does what this operator does")
    given = RULES[op.type](operation)
    usual = OPERATORS[op.type].default_attributes()
    unusual = [*operation.operands, *(name for name, each in op.attrs.items() if each != usual.get(name))]
    unseen = [name for name in unusual if name not in operation.seen]
    require(not unseen, f"Fluid's layer does not take its {' or '.join(unseen)}")
    results = [given] if isinstance(given, Node) else given
    return {name: each for name, each in zip(op.output_names(), results) if each is not None}
