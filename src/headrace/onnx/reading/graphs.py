"""Converting the nodes of a graph or function in turn. It goes on after a refusal, so as to report them all."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, helper

from headrace.errors import OperandError, Origin, ProgramError
from headrace.graph import require
from headrace.onnx.reading import schemas
from headrace.onnx.reading.building import TooLarge, builder
from headrace.onnx.reading.converters import Body, Held
from headrace.onnx.reading.elements import dtype_of
from headrace.onnx.reading.files import read_array, read_sparse_array
from headrace.onnx.reading.nodes import CONVERTERS
from headrace.onnx.reading.tensors import Maker, Tensor, constant
from headrace.ops.user_defined import DEFINED, encoded, headrace_custom
from headrace.traversal import post_order

MOST_NODES = 200_000
"""With every call of a function written out."""

DEEPEST = 24
"""Of functions and graphs in one another."""

_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What a converter may raise for a node that breaks ONNX's rules, as by having too few strides."""

Values = MutableMapping[str, Held]

REFUSED = constant(0)
"""Stands for what could not be converted, and all that follows from it."""


class _AlreadyReported(Exception):
    pass


@dataclass
class Reading:
    """What holds for the whole model."""

    path: Path
    functions: Mapping[tuple[str, str, str], FunctionProto]
    problems: dict[str, list[str]] = field(default_factory=dict)
    """The places at which each was found."""
    _written_out: dict[tuple[str, str, str], int] = field(default_factory=dict)

    @contextmanager
    def at(self, place: str, subject: str, stem: str = "") -> Iterator[None]:
        """Note any problem, and go on. A subject is a type of node."""
        current = builder()
        outer = current.origin, current.stem
        current.origin, current.stem = Origin(f"{self.path}, {place}"), stem or current.stem
        try:
            yield
        except _AlreadyReported:
            pass
        except TooLarge:
            raise
        except (OperandError, *_MISFITS) as error:
            text = str(error).removeprefix(f"{current.origin}: ").partition("\nhint: ")[0]
            text = (
                text
                if isinstance(error, OperandError | ProgramError)
                else f"its inputs or attributes do not fit ({text})"
            )
            self.problems.setdefault(f"{subject}: {text}" if subject else text, []).append(place)
        finally:
            current.origin, current.stem = outer

    def constant(self, tensor: TensorProto | SparseTensorProto) -> Tensor:
        dense = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
        dtype = dtype_of(dense.data_type)
        array = (
            read_array(tensor, self.path) if isinstance(tensor, TensorProto) else read_sparse_array(tensor, self.path)
        )
        return constant(array, dtype, str(dense.name))

    def count(self, nodes: Iterable[NodeProto], depth: int = 0) -> int:
        """How many nodes these come to, with the model's functions written out."""
        require(depth <= DEEPEST, f"its functions and graphs are nested more than {DEEPEST} deep, or call themselves")
        total = 0
        for node in nodes:
            if (key := schemas.function_key(node)) in self.functions and key not in self._written_out:
                self._written_out[key] = self.count(self.functions[key].node, depth + 1)
            total += 1 + self._written_out.get(key, 0) + sum(self.count(each.node, depth + 1) for each in _graphs(node))
        require(total <= MOST_NODES, f"it has more than {MOST_NODES} nodes, with its functions written out")
        return total


@dataclass(frozen=True)
class Scope:
    """Where some nodes stand."""

    reading: Reading
    opsets: Mapping[str, int]
    values: Values
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    """The attributes of the call, inside a function."""
    caller: str = ""
    depth: int = 0

    def run_graph(self, graph: GraphProto, inputs: Mapping[str, Held]) -> list[Held]:
        inner = replace(self, values=ChainMap(dict(inputs), self.values), depth=self.depth + 1)
        outputs = [each.name for each in graph.output]
        needed = _in_order(graph.node, outputs)
        used = {*outputs, *(name for node in needed for name in _reads(node))}
        stored: list[tuple[str, TensorProto | SparseTensorProto]] = [(each.name, each) for each in graph.initializer]
        for name, tensor in stored + [(each.values.name, each) for each in graph.sparse_initializer]:
            if name in used and name not in inputs:
                inner.values[name] = REFUSED
                with self.reading.at(f"initializer {name!r}", ""):
                    inner.values[name] = self.reading.constant(tensor)
        return inner._run(needed, outputs)

    def _run(self, nodes: Iterable[NodeProto], outputs: Iterable[str]) -> list[Held]:
        require(self.depth <= DEEPEST, f"functions and graphs are nested more than {DEEPEST} deep")
        for node in nodes:
            results: Sequence[Held] = [REFUSED] * len(node.output)
            stem = next((str(name) for name in node.output if name), "")
            place = self.caller or (f"node {node.name!r}" if node.name else f"the node that gives {stem!r}")
            with self.reading.at(place, schemas.full_name(node), "" if self.caller else stem):
                results = self._convert(node, place)
            self.values.update(zip(node.output, results))
        return list(map(self._find, outputs))

    def _find(self, name: str) -> Held:
        require(name in self.values, f"{name!r} is read, but nothing gives it, or it depends on itself")
        return self.values[name]

    def _convert(self, node: NodeProto, place: str) -> Sequence[Held]:
        attributes = {each.name: found for each in node.attribute if (found := self._resolved(each)) is not None}
        inputs = [self._find(name) if name else None for name in node.input]
        results: Sequence[Held]
        if (function := self.reading.functions.get(schemas.function_key(node))) is not None:
            results = self._call(function, inputs, attributes, self.caller and place)
        elif node.op_type in DEFINED.by_name and not schemas.is_standard(node):
            results = self._apply_custom(node, inputs, attributes)
        else:
            schema = schemas.checked(node, attributes, self.opsets)
            if node.op_type in CONVERTERS:
                results = self._apply(node, inputs, attributes)
            else:
                results = self._expand(schema, node, inputs, attributes, place)
        require(not any(node.output[len(results) :]), f"only its first {len(results)} outputs are supported")
        return results

    def _resolved(self, attribute: AttributeProto) -> AttributeProto | None:
        return self.arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute

    def _apply(self, node: NodeProto, inputs: list[Held], attributes: Mapping[str, AttributeProto]) -> Sequence[Held]:
        converter = CONVERTERS[node.op_type]
        unknown = [name for name in attributes if name not in converter.parameters]
        require(not unknown, f"the attribute {' and '.join(unknown)} is not supported")
        keywords = {name: self._value(each) for name, each in attributes.items()}
        if REFUSED in inputs:
            for graph in (each.g for each in attributes.values() if each.HasField("g")):
                self.run_graph(graph, {each.name: REFUSED for each in graph.input})
            raise _AlreadyReported
        require(converter.takes_sequences or not any(isinstance(x, list) for x in inputs), "cannot take a sequence")
        outputs = max((number for number, name in enumerate(node.output, 1) if name), default=0)
        context = {"version": self.opsets[""], "outputs": outputs}
        keywords |= {name: value for name, value in context.items() if name in converter.parameters}
        while inputs and inputs[-1] is None and not converter.takes_sequences:
            inputs.pop()
        results = converter.function(*inputs, **keywords)
        return results if isinstance(results, tuple) else [results]

    def _apply_custom(
        self, node: NodeProto, inputs: list[Held], attributes: Mapping[str, AttributeProto]
    ) -> Sequence[Held]:
        if REFUSED in inputs:
            raise _AlreadyReported
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        require(len(tensors) == len(inputs), "a custom operator takes only tensors")
        attrs = {"called": node.op_type, "attributes": encoded({k: self._value(v) for k, v in attributes.items()})}
        return builder().apply(Maker(headrace_custom.type, [tensors], attrs), len(node.output))

    def _expand(
        self,
        schema: schemas.Schema,
        node: NodeProto,
        inputs: list[Held],
        attributes: Mapping[str, AttributeProto],
        place: str,
    ) -> Sequence[Held]:
        """By the definition that ONNX gives in terms of other nodes."""
        require(schemas.is_function(schema), "this operator is not supported")
        if REFUSED in inputs:
            raise _AlreadyReported
        function, arguments = schemas.definition(schema, node, inputs, attributes, self.opsets[""])
        return self._call(function, inputs, arguments, place, len(node.output))

    def _call(
        self,
        function: FunctionProto,
        inputs: Sequence[Held],
        attributes: Mapping[str, AttributeProto],
        caller: str,
        outputs: int | None = None,
    ) -> list[Held]:
        values: Values = {**dict.fromkeys(function.input), **dict(zip(function.input, inputs))}
        arguments = {each.name: each for each in function.attribute_proto} | dict(attributes)
        opsets = {**self.opsets, **schemas.opsets_of(function.opset_import)}
        inner = Scope(self.reading, opsets, values, arguments, caller, self.depth + 1)
        given = {name for node in function.node for name in node.output} | values.keys()
        wanted = [name for name in function.output[:outputs] if name in given]
        found = dict(zip(wanted, inner._run(_in_order(function.node, wanted), wanted)))
        return [found.get(name) for name in function.output[:outputs]]

    def _value(self, attribute: AttributeProto) -> Any:
        match value := helper.get_attribute_value(attribute):
            case TensorProto() | SparseTensorProto():
                return self.reading.constant(value)
            case GraphProto():
                return Body(partial(self._run_body, value), len(value.output))
            case bytes():
                return value.decode(errors="replace")
            case list():
                return tuple(each.decode(errors="replace") if isinstance(each, bytes) else each for each in value)
        return value

    def _run_body(self, graph: GraphProto, inputs: Sequence[Held]) -> list[Held]:
        require(len(inputs) == len(graph.input), f"its graph has {len(graph.input)} inputs, and needs {len(inputs)}")
        results = self.run_graph(graph, {each.name: x for each, x in zip(graph.input, inputs)})
        if REFUSED in results:
            raise _AlreadyReported
        return results


def _graphs(node: NodeProto) -> list[GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _reads(node: NodeProto) -> Iterator[str]:
    """With whatever its graphs may take from around them."""
    yield from node.input
    for graph in _graphs(node):
        own = {name for inner in graph.node for name in inner.output} | {each.name for each in graph.input}
        read = [*(name for inner in graph.node for name in _reads(inner)), *(each.name for each in graph.output)]
        yield from (name for name in read if name not in own)


def _in_order(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """Those that the outputs need, each after its inputs. Not every file is sorted, though all should be."""
    makers = {name: number for number, node in enumerate(nodes) for name in node.output if name}

    def making(names: Iterable[str]) -> list[int]:
        return [makers[name] for name in names if name in makers]

    def sources(number: int) -> list[int]:
        return making(_reads(nodes[number]))

    return [nodes[number] for number in post_order(sorted(post_order(making(outputs), sources)), sources)]
