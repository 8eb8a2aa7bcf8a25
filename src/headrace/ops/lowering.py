"""Applying the operators of a Program: to graph values when it runs, and to declarations while it is built."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from headrace.errors import Site
from headrace.graph import INT64, Value, constant, require
from headrace.graph.core import DType, building
from headrace.graph.facts import Facts, UnknownSize, recording
from headrace.graph.host import HostType, host_call
from headrace.graph.random import Key, make_key
from headrace.graph.sources import Input
from headrace.ops.control.arrays import TensorArray
from headrace.ops.control.define import ON_ARRAYS, ControlOperator
from headrace.ops.diagnostics import ShowShape, refuse_absurd_sizes, sizes_shown
from headrace.ops.higher_order import pulled_back
from headrace.ops.registry import OPERATORS, Context, Operator, find_operator
from headrace.ops.values import GrowingTable, Held, Ragged, SelectedRows, cut_like, tensor_of
from headrace.program.desc import ELEMENT_TYPES, EMPTY, GRAD, NUMPY_TYPES, Attribute, AttrType, OpDesc, VarDesc, VarType
from headrace.runtime.host import HostFunction
from headrace.sizes import Shape, Symbol

_MOST_REMEMBERED = 4096
_inferred: dict[bytes, list[VarDesc | None]] = {}


def as_declared(shape: Shape) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in shape]


def _described(held: Held, show: ShowShape) -> str:
    if isinstance(held, GrowingTable):  # which may stand for a plain one on servers
        return f"{held.dtype}{list(held.shape)}"
    tensor = None if isinstance(held, TensorArray) else tensor_of(held)
    text = "" if tensor is None else f"{tensor.dtype}{show(tensor.shape)}"
    return text if isinstance(held, Value) else f"{held.noun} of {text}".removesuffix(" of ")


def _tensors(variables: Mapping[str, Held]) -> dict[str, Value]:
    return {name: tensor for name, held in variables.items() if (tensor := tensor_of(held)) is not None}


def subject(op: OpDesc, operands: Mapping[str, Held], show: ShowShape) -> str:
    """How an error names an operator."""
    return f"{op.called}({', '.join(f'{name}: {_described(held, show)}' for name, held in operands.items())})"


def _definition(op: OpDesc, operands: Mapping[str, Held]) -> Operator:
    if op.type in ON_ARRAYS and any(isinstance(held, TensorArray) for held in operands.values()):
        return ON_ARRAYS[op.type]
    return pulled_back(op.type) or find_operator(op.type)


def _attributes(op: OpDesc, definition: Operator) -> Mapping[str, Attribute]:
    """A definition whose inputs do not tell how many variables it must give asks for `output_count`."""
    if "output_count" not in definition.parameters:
        return op.attrs
    return op.attrs | {"output_count": Attribute(AttrType.INT, sum(map(len, op.outputs.values())))}


def _operand(name: str, values: Mapping[str, Held]) -> Held | None:
    """A gradient that lost its offsets on the way, as through a reshape, gets those of its variable."""
    return None if name == EMPTY else cut_like(values[name], values.get(name.partition(GRAD)[0]))


def lower(op: OpDesc, values: Mapping[str, Held], context: Context, show: ShowShape) -> dict[str, Held]:
    """The value of each variable that `op` sets. Errors name its inputs, with shapes as `show` gives them."""
    operands = {name: values[name] for name in op.input_names()}
    read = list(_tensors(operands).values())
    with building(Site(op.origin, subject(op, operands, show))), sizes_shown(read, show):
        inputs = {slot: [_operand(name, values) for name in names] for slot, names in op.inputs.items()}
        definition = _definition(op, operands)
        results = definition.lower(inputs, _attributes(op, definition), context)
        outputs: dict[str, Held] = {}
        for slot, names in op.outputs.items():
            if names and slot in results:
                require(
                    len(names) == len(results[slot]),
                    f"gives {len(results[slot])} variables in {slot}, not {len(names)}",
                )
                outputs |= {
                    name: value for name, value in zip(names, results[slot]) if name != EMPTY and value is not None
                }
        refuse_absurd_sizes(_tensors(outputs), read, show)
        return outputs


class AnyContext:
    """The context of a trace that is only after shapes."""

    def fresh(self, seed: int) -> Key:
        return make_key()

    def call_in_order(
        self, function: HostFunction, inputs: Sequence[Value], outputs: Sequence[HostType] = (), **constants: Any
    ) -> list[Value]:
        return host_call(function, [constant(0, INT64), *inputs], [((), INT64), *outputs], **constants)[1:]


def infer_outputs(op: OpDesc, declaration: Callable[[str], VarDesc]) -> None:
    """Set the declared shape, dtype and LoD level of the outputs of `op`, from those of its inputs.

    Control flow, and whatever works on arrays, is left to its layer.
    """
    if isinstance(OPERATORS.get(op.type), ControlOperator) or (
        op.type in ON_ARRAYS and any(declaration(name).type == VarType.LOD_TENSOR_ARRAY for name in op.input_names())
    ):
        return
    likeness = _likeness(op, declaration)
    if (outputs := _inferred.get(likeness)) is None:
        outputs = _infer(op, declaration)
        if len(_inferred) >= _MOST_REMEMBERED:
            _inferred.clear()
        _inferred[likeness] = outputs
    for name, output in zip(op.output_names(), outputs):
        if output is not None:
            var = declaration(name)
            var.shape, var.dtype, var.lod_level = output.shape, output.dtype, output.lod_level
            if VarType.SELECTED_ROWS in (var.type, output.type):
                var.type = output.type


def _likeness(op: OpDesc, declaration: Callable[[str], VarDesc]) -> bytes:
    """All that inference depends on. A deep model repeats a few layers under other names, and each is traced once."""
    names = [*op.input_names(), *op.output_names()]
    numbers = {name: number for number, name in enumerate(names)} | {EMPTY: -1}
    slots = [
        {slot: [numbers[name] for name in each] for slot, each in side.items()} for side in (op.inputs, op.outputs)
    ]
    inputs = [
        (var.type, var.is_growing_table, var.shape, var.dtype, var.lod_level, numbers.get(var.name.partition(GRAD)[0]))
        for var in map(declaration, op.input_names())
    ]
    attrs = {name: each for name, each in op.attrs.items() if not name.startswith("op_")}
    return hashlib.sha256(repr((op.type, slots, inputs, attrs)).encode(errors="backslashreplace")).digest()


def _infer(op: OpDesc, declaration: Callable[[str], VarDesc]) -> list[VarDesc | None]:
    symbols = (Symbol(f"size{number}") for number in count())

    kinds = OPERATORS[op.type].kinds if op.type in OPERATORS else {}
    # A declared LoD level is only a hint, so an operator that needs sequences takes it that they will be fed.
    needs_lod = {
        name
        for slot, names in op.inputs.items()
        if Ragged in kinds.get(slot, ()) and Value not in kinds[slot]
        for name in names
    }

    def unknown(name: str, shape: tuple[int, ...], dtype: DType) -> Value:
        return Input(name, tuple(next(symbols) if size < 0 else size for size in shape), dtype)()

    def declared(var: VarDesc) -> Held:
        if var.is_growing_table:
            return GrowingTable.declared_as(var)
        tensor = unknown(var.name, var.shape, NUMPY_TYPES[var.dtype])
        if var.type == VarType.SELECTED_ROWS and tensor.rank:
            values = unknown(var.name, (-1, *var.shape[1:]), tensor.dtype)
            return SelectedRows(values, Input(f"{var.name} rows", values.shape[:1], INT64)(), tensor.shape[0])
        depth = max(var.lod_level, var.name in needs_lod) if tensor.rank else 0
        levels = tuple(Input(f"{var.name} level {level}", (next(symbols) + 1,), INT64)() for level in range(depth))
        return Ragged(tensor, levels) if levels else tensor

    values = {name: declared(declaration(name)) for name in op.input_names()}
    try:
        with recording(Facts()):
            outputs = lower(op, values, AnyContext(), as_declared)
    except UnknownSize:
        return []
    return [_declaration_of(outputs[name]) if name in outputs else None for name in op.output_names()]


def _declaration_of(held: Held) -> VarDesc | None:
    if (tensor := tensor_of(held)) is None:
        return None
    is_sparse = isinstance(held, SelectedRows)
    shape = (held.height, *tensor.shape[1:]) if isinstance(held, SelectedRows) else tensor.shape
    return VarDesc(
        "",
        type=VarType.SELECTED_ROWS if is_sparse else VarType.LOD_TENSOR,
        shape=tuple(as_declared(shape)),
        dtype=ELEMENT_TYPES[tensor.dtype],
        lod_level=len(held.levels) if isinstance(held, Ragged) else 0,
    )


def gradient_ops(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """The operators that compute the gradients of the inputs of `op`: none if it has no gradient.

    `gradient_of` names a variable's gradient, and gives EMPTY where none is wanted or at hand.
    """
    with building(Site(op.origin, op.type)):
        maker = find_operator(op.type).gradient_maker
    return maker(op, gradient_of) if maker else []
