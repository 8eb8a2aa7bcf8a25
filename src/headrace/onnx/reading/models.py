"""A whole model: its inputs and outputs, and the report of what cannot be read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from onnx import GraphProto, ValueInfoProto

from headrace.errors import OperandError, Origin, ProgramError, blame
from headrace.graph import require
from headrace.inference import Trained
from headrace.onnx.reading import schemas
from headrace.onnx.reading.building import Builder, builder, building
from headrace.onnx.reading.converters import Held
from headrace.onnx.reading.elements import dtype_of
from headrace.onnx.reading.files import parse_model
from headrace.onnx.reading.graphs import REFUSED, Reading, Scope
from headrace.onnx.reading.programs import finished
from headrace.onnx.reading.tensors import Tensor
from headrace.ops.diagnostics import MAX_RANK

_MOST_PROBLEMS = 30


def read_model(path: Path, shapes: Mapping[str, Sequence[int]]) -> Trained:
    model, origin = parse_model(path), Origin(str(path))
    reading = Reading(path, {schemas.function_key(each): each for each in model.functions})
    graph = model.graph
    with building(Builder(origin)), blame(origin, "cannot read the model"):
        reading.count(graph.node)
        ports = [each.name for each in (*graph.input, *graph.output)]
        require(all(isinstance(name, str) and name for name in ports), "an input or output has a damaged name")
        builder().reserve([*ports, "feed", "fetch"])
        inputs = _inputs(reading, graph, shapes)
        results = Scope(reading, schemas.opsets_of(model.opset_import), {}).run_graph(graph, inputs)
        for declared, result in zip(graph.output, results):
            with reading.at(f"output {declared.name!r}", ""):
                _give_out(declared, result)
        if reading.problems:
            raise _report(origin, reading.problems)
        return finished(list(inputs), [each.name for each in graph.output], str(path))


def _inputs(reading: Reading, graph: GraphProto, shapes: Mapping[str, Sequence[int]]) -> dict[str, Held]:
    """One that has an initializer is a weight."""
    stored = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    inputs: dict[str, Held] = {each.name: REFUSED for each in graph.input if each.name not in stored}
    for declared in (each for each in graph.input if each.name in inputs):
        with reading.at(f"input {declared.name!r}", ""):
            kind, tensor = declared.type.WhichOneof("value"), declared.type.tensor_type
            require(kind == "tensor_type", f"an input must be a tensor, not of {kind}")
            dtype = dtype_of(tensor.elem_type)
            require(tensor.HasField("shape") and len(tensor.shape.dim) <= MAX_RANK, "an input must declare its rank")
            # Files often give one name to sizes that differ, so each has a symbol of its own.
            sizes = shapes.get(declared.name, _sizes(declared))
            shape = tuple(builder().new_size() if size < 0 else size for size in sizes)
            inputs[declared.name] = builder().variable(shape, dtype, declared.name)
            builder().block.vars[declared.name].need_check_feed = True
    return inputs


def _sizes(declared: ValueInfoProto) -> list[int]:
    return [max(dim.dim_value, -1) if dim.HasField("dim_value") else -1 for dim in declared.type.tensor_type.shape.dim]


def _give_out(declared: ValueInfoProto, result: Held) -> None:
    if result is REFUSED:
        return
    if not isinstance(result, Tensor):
        raise OperandError("an output must be a tensor")
    if result.name != declared.name:
        builder().variable(result.shape, result.dtype, declared.name)
        builder().append("assign", {"X": [builder().name_of(result)]}, {"Out": [declared.name]})


def _report(origin: Origin, problems: dict[str, list[str]]) -> ProgramError:
    lines = [
        f"  {problem} ({places[0]}" + (f", and {len(places) - 1} more)" if len(places) > 1 else ")")
        for problem, places in ((problem, list(dict.fromkeys(places))) for problem, places in problems.items())
    ]
    if len(lines) > _MOST_PROBLEMS:
        lines[_MOST_PROBLEMS:] = [f"  and {len(lines) - _MOST_PROBLEMS} other problems"]
    return origin.error("\n".join(["cannot read the model:", *lines]))
