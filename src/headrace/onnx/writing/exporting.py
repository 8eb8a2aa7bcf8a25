"""From a traced model to ONNX's graph: its inputs, its outputs, and what must be refused."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from headrace.compiler.loops import prepare
from headrace.errors import Fault, ProgramError, refuse
from headrace.execution.dataflow import RANDOM_STATE
from headrace.graph import INT64, Value
from headrace.graph.closed import Graph
from headrace.graph.facts import Facts, recording
from headrace.inference.tracing import Traced
from headrace.inference.trained import offsets_names
from headrace.onnx.writing import activations, images, loops, quantized, recurrent, suppression  # noqa: F401
from headrace.onnx.writing.files import OnnxModel
from headrace.onnx.writing.nodes import REFUSED, Declared, Names, operator_of, stored_as
from headrace.onnx.writing.translator import Compact, Options, Translator
from headrace.ops.control.items import levels_of, rows_of
from headrace.ops.values import Held, Ragged, tensor_of
from headrace.sizes import Shape, Size, symbols_of


def exported(traced: Traced, options: Options) -> OnnxModel:
    """Raises ProgramError with every operator that ONNX cannot express."""
    inputs = _tensors(traced.flow.feeds, traced.first, {})
    outputs = _tensors(traced.flow.fetches, traced.last, inputs)
    entropy = _value(traced.first[RANDOM_STATE])
    graph = replace(traced.graph, inputs=[*inputs.values(), *traced.stored, entropy], outputs=list(outputs.values()))
    with recording(Facts()):
        graph = prepare(graph if options.checks else replace(graph, checks=())).rewritten(quantized.dequantize_last)

    to = Translator(Names({*inputs, *outputs}), options)
    sizes = _bind_inputs(to, inputs)
    for value, array in traced.stored.items():
        to.names.constant(array, getattr(value.op, "name", ""))
        to.written[value] = Compact(array, value.shape)
    draw = to.add("RandomUniform", shape=[1], high=2.0**53, dtype=np.dtype(np.float64))
    to.written[entropy] = Compact(to.add("Squeeze", to.cast(draw, INT64)), ())

    def declared(tensors: Mapping[str, Value]) -> list[Declared]:
        return [Declared(name, stored_as(each.dtype), _named(each.shape, sizes)) for name, each in tensors.items()]

    body, needed = to.body(declared(inputs), zip(to.translate(graph), declared(outputs))).pruned()
    # A runtime fuses some nodes only if it knows that their sizes are equal, which it loses track of at a Reshape.
    whole = {x.tensor: value for value, x in to.written.items() if isinstance(x.tensor, str) and x.shape == value.shape}
    reshaped = (node.outputs[0] for node in body.nodes if node.type == "Reshape")
    body = replace(body, inner=declared({name: whole[name] for name in reshaped if name in whole}))
    refused = (node for node in body.all_nodes() if node.type == REFUSED)
    faults = [(node.site.origin, f"{operator_of(node.site)}: {node.attributes['reason']}") for node in refused]
    refuse([*faults, *_kept_state(traced, graph)])
    return OnnxModel(body, {name: array for name, array in to.names.constants.items() if name in needed})


def _value(held: Held) -> Value:
    assert isinstance(held, Value)
    return held


def _tensors(names: Sequence[str], values: Mapping[str, Held], inputs: Mapping[str, Value]) -> dict[str, Value]:
    """By their names in ONNX, where one name cannot serve two tensors."""
    tensors: dict[str, Value] = {}
    for name in dict.fromkeys(names):
        if not isinstance(held := values[name], Value | Ragged):
            raise ProgramError(f"the output {name} holds {held.noun}, and not a tensor")
        parts = [rows_of(held), *levels_of(held)]
        while any(
            tensors.get(each, inputs.get(each, part)) is not part
            for each, part in zip([name, *offsets_names(name, len(parts) - 1)], parts)
        ):
            name += ".out"
        tensors.update(zip([name, *offsets_names(name, len(parts) - 1)], parts))
    return tensors


def _bind_inputs(to: Translator, inputs: Mapping[str, Value]) -> dict[Size, str]:
    """Returns a name for each size of theirs that varies."""
    names: dict[Size, str] = {}
    for name, value in inputs.items():
        to.written[value] = Compact(name, value.shape)
        for axis, size in enumerate(value.shape):
            if isinstance(size, int):
                continue
            is_first = axis == 0 and not names and f"{name}.offsets" not in inputs
            names.setdefault(size, "batch" if is_first else f"{name}.{axis}")
            for symbol in symbols_of(size).difference(to.symbols):
                if isinstance(excess := size - symbol, int):
                    extent = to.add("Shape", name, start=axis, end=axis + 1)
                    to.symbols[symbol] = to.add("Sub", extent, [excess]) if excess else extent
    return names


def _named(shape: Shape, names: Mapping[Size, str]) -> list[int | str | None]:
    return [size if isinstance(size, int) else names.get(size) for size in shape]


def _kept_state(traced: Traced, graph: Graph) -> Iterator[Fault]:
    """Variables that the outputs depend on, and that a run changes."""
    read = {value.op for value in graph.values}
    for name in traced.flow.writes:
        old = traced.first.get(name)
        if name == RANDOM_STATE or old is None or (tensor := tensor_of(old)) is None or tensor.op not in read:
            continue
        if tensor_of(traced.last[name]) is not tensor:
            op = next(op for op in reversed(traced.flow.all_ops) if name in op.output_names())
            yield op.origin, f"{op.type}: keeps {name} from one run to the next, which ONNX cannot"
