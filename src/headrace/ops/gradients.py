"""For operators whose gradient is another forward operator."""

from typing import Any

from headrace.ops.registry import OPERATORS, make_attributes
from headrace.program.desc import EMPTY, OpDesc


def gradient_op(forward: OpDesc, op_type: str, sources: list[str], target: str, **attrs: Any) -> list[OpDesc]:
    """An operator from `sources` in X to `target` in Out: none if a source is missing or the target is unwanted."""
    if EMPTY in (*sources, target):
        return []
    return [OpDesc(op_type, {"X": sources}, {"Out": [target]}, make_attributes(op_type, attrs), forward.origin)]


def attribute(op: OpDesc, name: str) -> Any:
    """The value of an attribute of `op`, which an old file may have left to its default."""
    return (OPERATORS[op.type].default_attributes() | op.attrs)[name].value
