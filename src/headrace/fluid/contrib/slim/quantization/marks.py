"""What the passes read from a graph's operators, and the attribute by which they tell one another what is done."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from headrace.errors import user_line
from headrace.fluid.framework import IrGraph, Operator, Program, Variable, dtype_is_floating
from headrace.fluid.scope import Scope
from headrace.program.desc import VarType
from headrace.program.roles import OpRole, role_of

MARK = "quantization_type"
WITH_WEIGHTS, WITHOUT_WEIGHTS = "qat_with_weight", "qat_without_weight"

SkipPattern = str | Sequence[str] | None


def program_of(graph: IrGraph) -> Program:
    if not isinstance(graph, IrGraph):
        raise TypeError(f"a pass takes an IrGraph(core.Graph(program.desc)), got {type(graph).__name__}")
    return graph.graph._for_editing()


def given_scope(scope: Scope | None) -> Scope:
    if not isinstance(scope, Scope):
        raise user_line().error(f"the pass needs a scope for its variables, got {scope!r}", "give it global_scope()")
    return scope


def mark_of(op: Operator) -> str:
    return str(op.attr(MARK)) if op.has_attr(MARK) else ""


def is_in_skipped_scope(op: Operator, pattern: SkipPattern) -> bool:
    patterns = [pattern] if isinstance(pattern, str) else pattern or ()
    return op.has_attr("op_namescope") and any(each in op.attr("op_namescope") for each in patterns)


def operands(op: Operator) -> list[str]:
    """Its inputs, but for shapes, indices and the like."""
    return [name for slot in ("X", "Y", "Input", "Filter") for name in op.input(slot)]


def result(op: Operator) -> Variable:
    return op.block._var_recursive((op.output("Out") or op.output("Output") or op.output("Y"))[0])


def has_weights(op: Operator) -> bool:
    return any(op.block._var_recursive(name).persistable for name in operands(op))


def holds_floats(var: Variable) -> bool:
    return var.type == VarType.LOD_TENSOR and dtype_is_floating(var.dtype)


def in_role_of(op: Operator) -> AbstractContextManager[None]:
    """What is added beside part of a schedule or an update must go where that goes."""
    return op.block.program._role_guard(role_of(op._desc) & ~OpRole.Loss)
