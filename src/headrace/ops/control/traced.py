"""An operator that a front end defines as it runs. A program holds only the key under which this process has it."""

from collections.abc import Callable, Sequence
from typing import TypeAlias
from weakref import WeakValueDictionary

from headrace import graph as g
from headrace.errors import Origin
from headrace.graph import Value
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import rows_of
from headrace.ops.registry import make_attribute
from headrace.ops.values import Held
from headrace.program.desc import OpDesc

Definition: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]

_definitions: WeakValueDictionary[str, Definition] = WeakValueDictionary()


@program_operator("X[]? -> Out[]", reads="X", ignores="called")
def headrace_traced(call: Call, *, key: str = "") -> dict[str, Held]:
    g.require(key in _definitions, "its definition was not saved with the program")
    inputs = [rows_of(as_tensor(name, call.frame.values[name])) for name in call.op.inputs.get("X", [])]
    return dict(zip(call.op.outputs["Out"], _definitions[key](inputs), strict=True))


def traced_op(
    called: str, key: str, definition: Definition, inputs: Sequence[str], outputs: Sequence[str], origin: Origin
) -> tuple[OpDesc, Definition]:
    """Also gives what the caller must keep for as long as it uses the operator.

    Plans are cached by `key`, so it must say all that the definition does.
    """
    attrs = {
        name: make_attribute(headrace_traced.type, name, each) for name, each in (("key", key), ("called", called))
    }
    op = OpDesc(headrace_traced.type, {"X": list(inputs)}, {"Out": list(outputs)}, attrs, origin)
    return op, _definitions.setdefault(key, definition)
