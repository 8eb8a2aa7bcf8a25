"""What the page says about one node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.inference import Trained
from headrace.ops.values import Held
from headrace.program.desc import EMPTY, Attribute, AttrType, OpDesc, VarDesc
from headrace.program.nesting import held_blocks
from headrace.runtime.scope import Array
from headrace.showing.analysis import Analysis
from headrace.showing.diagram import Node
from headrace.showing.shapes import Observed, Type, declared_type, traced_type

_MOST_ITEMS, _MOST_CHARACTERS = 32, 400
_BOOKKEEPING = ("op_callstack", "op_device", "op_namescope", "op_role", "op_role_var")


def weights_of(trained: Trained) -> dict[str, Array | None]:
    """The persistable variables, with None for any that holds no tensor, such as a growing table."""
    inputs = {port.name for port in trained.inputs}
    names = (name for block in trained.program.blocks for name, var in block.vars.items() if var.persistable)
    tensors = {name: trained.scope.find(name) for name in names if name not in inputs}
    return {name: None if x is None or x.storage is None else x.storage.array for name, x in tensors.items()}


@dataclass
class Details:
    trained: Trained
    found: Analysis
    weights: Mapping[str, Array | None]
    numbers: Mapping[Node, int]

    def __post_init__(self) -> None:
        blocks = self.trained.program.blocks
        self._vars: dict[str, VarDesc] = {name: var for block in reversed(blocks) for name, var in block.vars.items()}
        self._first_readers: dict[str, OpDesc] = {}
        for op in (node.op for node in self.numbers if node.op and not node.inner):
            for name in op.input_names():
                self._first_readers.setdefault(name, op)

    def of(self, node: Node) -> dict[str, Any]:
        entry: dict[str, Any] = {"kind": node.kind, "name": node.name}
        if (op := node.op) is None:
            return entry | {"value": self._of_variable(node)}
        own = [name for name in dict.fromkeys(op.input_names()) if name in self.weights and not held_blocks(op)]
        entry |= {
            "type": op.type,
            "origin": str(op.origin),
            "inner": [self.numbers[each] for each in node.inner],
            "attributes": [[name, _text(each)] for name, each in sorted(op.attrs.items()) if name not in _BOOKKEEPING],
            "inputs": [
                self._operand(node, op, slot, name, is_output=False)
                | {"from": self.numbers[node.sources[name]] if name in node.sources else None}
                for slot, name in _slots(op.inputs)
                if name not in own
            ],
            "outputs": [self._operand(node, op, slot, name, is_output=True) for slot, name in _slots(op.outputs)],
            "weights": [self._weight(op, slot, name) for slot, name in _slots(op.inputs) if name in own],
        }
        if self.found.counts and (count := self.found.counts.get(op.origin)):
            entry["count"] = {
                "flops": count.flops,
                "multiplyAdds": count.multiply_adds,
                "partial": count.is_partial,
                "perPass": count.is_per_pass,
                "conditional": count.is_conditional,
            }
        return entry

    def _of_variable(self, node: Node) -> dict[str, Any]:
        """Its type is that with which some operator in its block meets it."""
        for op in node.block.ops[:: -1 if node.kind == "output" else 1]:
            names = op.output_names() if node.kind == "output" else op.input_names()
            if node.name in names and op.type not in ("feed", "fetch"):
                return self._operand(node, op, "", node.name, is_output=node.kind == "output")
        return {"name": node.name} | _plain(declared_type(self._vars.get(node.name)))

    def _operand(self, node: Node, op: OpDesc, slot: str, name: str, is_output: bool) -> dict[str, Any]:
        def seen(observed: Observed | None) -> Held | None:
            return (
                (observed.outputs if is_output else observed.inputs).get(op.origin, {}).get(name) if observed else None
            )

        general, counted = (
            None if held is None else traced_type(held, self.found.names)
            for held in map(seen, (self.found.general, self.found.counted))
        )
        shown = general or counted or declared_type(node.block.vars.get(name) or self._vars.get(name))
        differs = counted is not None and counted.shape != shown.shape
        return {"slot": slot, "name": name, "counted": counted.shape if counted and differs else None} | _plain(shown)

    def _weight(self, op: OpDesc, slot: str, name: str) -> dict[str, Any]:
        """A shared weight is counted for its first reader."""
        entry = {"slot": slot, "name": name, "isFirst": self._first_readers[name] is op}
        if (array := self.weights[name]) is None:
            return entry | _plain(declared_type(self._vars[name])) | {"size": 0, "bytes": 0}
        extremes = [f"{float(x):.4g}" for x in (array.min(), array.max())] if array.size else None
        shape = tuple(map(str, array.shape))
        return (
            entry
            | _plain(Type(array.dtype.name, shape))
            | {"size": array.size, "bytes": array.nbytes, "range": extremes}
        )


def _plain(kind: Type) -> dict[str, Any]:
    return {"dtype": kind.dtype, "shape": kind.shape, "noun": kind.noun}


def _slots(side: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    return [(slot, name) for slot, names in side.items() for name in names if name != EMPTY]


def _text(attribute: Attribute) -> str:
    def item(value: object) -> str:
        if isinstance(value, float) and attribute.type in (AttrType.FLOAT, AttrType.FLOATS):
            with np.errstate(over="ignore"):
                return str(np.float32(value))  # as it was written, not as it is widened
        return str(value).lower() if isinstance(value, bool) else repr(value) if value == "" else str(value)

    value = attribute.value
    if isinstance(value, tuple | list):
        rest = [f"… {len(value)} in all"] if len(value) > _MOST_ITEMS else []
        text = f"[{', '.join([*map(item, value[:_MOST_ITEMS]), *rest])}]"
    else:
        text = f"block {value}" if attribute.type == AttrType.BLOCK else item(value)
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
