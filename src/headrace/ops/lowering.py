"""Applying the operators of a Program: to graph values when it runs, and to declarations while it is built."""

from collections.abc import Callable, Mapping
from itertools import count

from headrace.graph import Value, require
from headrace.graph.core import Site, building
from headrace.graph.facts import Facts, UnknownSize, recording
from headrace.graph.random import Key, make_key
from headrace.graph.sources import Input
from headrace.ops.diagnostics import ShowShape, refuse_absurd_sizes, sizes_shown
from headrace.ops.registry import Randomness, find_operator
from headrace.program.desc import ELEMENT_TYPES, EMPTY, NUMPY_TYPES, OpDesc, VarDesc
from headrace.sizes import Shape, Symbol


def as_declared(shape: Shape) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in shape]


def lower(op: OpDesc, values: Mapping[str, Value], random: Randomness, show: ShowShape) -> dict[str, Value]:
    """The value of each variable that `op` sets. Errors name its inputs, with shapes as `show` gives them."""
    operands = ", ".join(f"{name}: {values[name].dtype}{show(values[name].shape)}" for name in op.input_names())
    read = [values[name] for name in op.input_names()]
    with building(Site(op.origin, f"{op.type}({operands})")), sizes_shown(read, show):
        inputs = {
            slot: [None if name == EMPTY else values[name] for name in names] for slot, names in op.inputs.items()
        }
        results = find_operator(op.type).lower(inputs, op.attrs, random)
        outputs: dict[str, Value] = {}
        for slot, names in op.outputs.items():
            if names and slot in results:
                require(
                    len(names) == len(results[slot]),
                    f"gives {len(results[slot])} variables in {slot}, not {len(names)}",
                )
                outputs |= {
                    name: value for name, value in zip(names, results[slot]) if name != EMPTY and value is not None
                }
        refuse_absurd_sizes(outputs, read, show)
        return outputs


class _AnyKey:
    def fresh(self, seed: int) -> Key:
        return make_key()


def infer_outputs(op: OpDesc, declaration: Callable[[str], VarDesc]) -> None:
    """Set the declared shape and dtype of the outputs of `op`, from those of its inputs."""
    symbols = (Symbol(f"size{number}") for number in count())

    def declared(var: VarDesc) -> Value:
        return Input(
            var.name, tuple(next(symbols) if size < 0 else size for size in var.shape), NUMPY_TYPES[var.dtype]
        )()

    values = {name: declared(declaration(name)) for name in op.input_names()}
    try:
        with recording(Facts()):
            outputs = lower(op, values, _AnyKey(), as_declared)
    except UnknownSize:
        return
    for name, value in outputs.items():
        var = declaration(name)
        var.shape, var.dtype = tuple(as_declared(value.shape)), ELEMENT_TYPES[value.dtype]


def gradient_ops(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    """The operators that compute the gradients of the inputs of `op`: none if it has no gradient.

    `gradient_of` names a variable's gradient, and gives EMPTY where none is wanted or at hand.
    """
    with building(Site(op.origin, op.type)):
        maker = find_operator(op.type).gradient_maker
    return maker(op, gradient_of) if maker else []
