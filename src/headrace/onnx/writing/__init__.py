"""Writing ONNX. A few operators become nodes of their own (`forms`), and all the others are written as primitives."""

from collections.abc import Container, Iterator
from contextlib import suppress

from headrace.errors import ProgramError, refuse
from headrace.inference import Trained
from headrace.inference.tracing import Traced, holds, trace_declared, trace_for
from headrace.onnx.writing.exporting import exported
from headrace.onnx.writing.files import OnnxModel
from headrace.onnx.writing.forms import use_form
from headrace.onnx.writing.nodes import operator_of
from headrace.onnx.writing.routines import is_fast
from headrace.onnx.writing.translator import Options
from headrace.ops.control.define import EFFECTS
from headrace.ops.higher_order import pulled_back
from headrace.ops.registry import OPERATORS
from headrace.ops.values import tensor_of
from headrace.program.nesting import blocks_under

__all__ = ["OnnxModel", "export", "is_fast"]


def export(trained: Trained, resizable: Container[str] = ()) -> tuple[OnnxModel, list[str]]:
    """The model, and what the user should know of it. Raises ProgramError with all that ONNX cannot express.

    The inputs that are `resizable` may have any height and width, whatever they declare.
    """
    first = trained.program.blocks[0]
    ops = [op for block in (first, *blocks_under(trained.program, first.ops)) for op in block.ops]
    unknown = (op for op in ops if op.type not in ("feed", "fetch", *OPERATORS) and not pulled_back(op.type))
    refuse([(op.origin, f"{op.type}: headrace does not have this operator") for op in unknown])
    traced = trace_declared(trained, use_form, resizable)
    model = exported(traced, Options())
    notes = list(_limits(trained, traced))
    if traced.last[EFFECTS] is not traced.first[EFFECTS]:
        notes.append("operators that only print or check are left out")
    if slow := sorted({operator_of(node.site) for node in model.graph.all_nodes() if node.type == "If"}):
        notes.append(f"ONNX has no node for {', '.join(slow)}: it gets loops over single numbers, which are slow")
    names = {each.name for each in model.graph.outputs}
    notes += [
        f"the output {name} has an input's name, and is now {name}.out" for name in set(traced.flow.fetches) - names
    ]
    return model, notes


def _limits(trained: Trained, traced: Traced) -> Iterator[str]:
    """Some operators do one thing or another by a size, as `squeeze` does if it is 1. The graph does only one."""
    example = traced.example
    for port, layout in zip(trained.inputs, traced.given):
        tensor = tensor_of(traced.first[port.name])
        assert tensor is not None
        for axis, (size, found) in enumerate(zip(layout.shape, tensor.shape)):
            if isinstance(found, int) and found != size:
                yield f"the model's operators fix axis {axis} of the input {port.name} at {found}"
    for size in dict.fromkeys(example.values()):
        alike = [symbol for symbol in example if example[symbol] == size]
        for other in (1, size + 1, 2 * size):
            if holds(traced.guards, sizes := example | dict.fromkeys(alike, other)):
                continue
            with suppress(ProgramError):
                trace_for(trained, traced.given, sizes, lambda *_: None)
                shapes = {port.name: list(each.bound(sizes).shape) for port, each in zip(trained.inputs, traced.given)}
                yield f"some operators work otherwise at some sizes, such as {shapes}, and the graph is not for those"
                return
