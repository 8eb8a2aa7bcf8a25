"""Defining an operator, and deriving its gradient operator from the definition."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from headrace.arguments import as_list
from headrace.graph import Value, require, reshape, shapes_equal, vjp, zeros_like
from headrace.graph.autodiff import sparse_vjp
from headrace.graph.core import topological
from headrace.graph.rewrite import replace_values
from headrace.graph.sources import Input
from headrace.ops.attributes import keyword_parameters
from headrace.ops.registry import OPERATORS, GradientMaker, Kinds, Operator, Slot, parse_slots
from headrace.ops.samples import Sample
from headrace.ops.values import Held, Ragged, Saved, tensor_of, with_tensor
from headrace.program.desc import EMPTY, GRAD, OpDesc


def operator(
    slots: str,
    *,
    type: str = "",
    gradient: str = "",
    gradient_type: str = "",
    ignores: str = "",
    lod_from: str | None = None,
    saves: str = "",
    scratch: str = "",
    samples: Sequence[Sample],
    rejects: Sequence[tuple[Sample, str]] = (),
) -> Callable[[Callable[..., Any]], Operator]:
    """Register a function as the operator `type`, by default its own name.

    `slots` reads like `X Y? -> Out`, and `gradient` gives the slots of the gradient operator in the same way.
    `ignores` names attributes that cannot change the result. Each of `rejects` comes with part of its error.
    An operator that loops, or cannot be retraced, names in `saves` an output slot which its gradient lists. For that,
    `scratch` and `lod_from`, see `Operator`.
    """

    def register(function: Callable[..., Any]) -> Operator:
        name = type or function.__name__
        assert name not in OPERATORS, f"{name} is defined twice"
        forward = Operator(
            name, *parse_slots(slots), function, frozenset(ignores.split()), samples, rejects, lod_from, saves
        )
        forward.scratch = frozenset(scratch.split())
        OPERATORS[name] = forward
        if gradient:
            derivation = _SavedGradient if saves else _DerivedGradient
            backward = derivation(gradient_type or f"{name}_grad", *parse_slots(gradient), forward)
            OPERATORS[backward.type] = backward
            forward.gradient_type, forward.gradient_maker = backward.type, _copy_slots(backward)
        return forward

    return register


def _copy_slots(backward: Operator) -> GradientMaker:
    def make(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
        def names(slot: Slot) -> list[str]:
            forward_names = (op.inputs | op.outputs).get(slot.name.removesuffix(GRAD), [])
            if not slot.name.endswith(GRAD):
                return list(forward_names)
            gradients = [gradient_of(name) for name in forward_names]
            return [] if set(gradients) == {EMPTY} else gradients

        inputs, outputs = ({slot.name: names(slot) for slot in side} for side in (backward.inputs, backward.outputs))
        return [OpDesc(backward.type, inputs, outputs, dict(op.attrs), op.origin)]

    return make


class _DerivedGradient(Operator):
    """Retraces the forward definition on stand-ins, differentiates it, and puts the listed values in their places."""

    def __init__(self, type: str, inputs: tuple[Slot, ...], outputs: tuple[Slot, ...], forward: Operator) -> None:
        super().__init__(type, inputs, outputs, self._differentiate, forward.ignores)
        self.forward = forward

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return keyword_parameters(self.forward.function)

    @cached_property
    def kinds(self) -> dict[str, Kinds]:
        special = self.forward.kinds | dict.fromkeys(self.forward.opaque, (Saved,))
        return {slot.name: special.get(slot.name, (Value,)) for slot in self.inputs}

    def _differentiate(self, *arguments: Any, **attrs: Any) -> Any:
        given = {slot.name: argument for slot, argument in zip(self.inputs, arguments)}
        actual: dict[Value, Value] = {}
        stand_ins = {slot.name: self._stand_ins(slot, given, actual) for slot in self.forward.inputs}
        results = self.forward(*stand_ins.values(), **attrs)

        cotangents: dict[Value, Value] = {}
        for slot, traced in zip(self.forward.outputs, results if len(self.forward.outputs) > 1 else [results]):
            tensors = [None if each is None else tensor_of(each) for each in as_list(traced)]
            for value, saved in zip(tensors, as_list(given.get(slot.name))):
                if value is not None and saved is not None and value not in actual:
                    actual[value] = _shaped_like(saved, value)
            for value, cotangent in zip(tensors, as_list(given.get(slot.name + GRAD))):
                if value is not None and cotangent is not None:
                    part = _shaped_like(cotangent, value)
                    cotangents[value] = cotangents[value] + part if value in cotangents else part

        wanted = [stand_ins[slot.name.removesuffix(GRAD)] for slot in self.outputs]
        sources = _tensors(wanted)
        # The given values are computed from real inputs only, so the search need not go behind them.
        boundary = {value: value for value in _tensors(arguments, with_structure=True)}
        gradients = replace_values(vjp(cotangents, sources), boundary | actual)
        for value in topological(gradients, known=boundary):
            assert not isinstance(value.op, Input), f"{self.type} reads {value.op.name}, which it does not list"

        return _like(wanted, dict(zip(sources, gradients)))

    def _stand_ins(self, slot: Slot, given: dict[str, Any], actual: dict[Value, Value]) -> Any:
        """Distinct values for a slot, even if one variable fills several. An unlisted input gives only a shape."""
        if slot.name not in given:
            if slot.optional:
                return [] if slot.is_list else None
            like = next(value for name, value in given.items() if name.endswith(GRAD))
            return Input(slot.name, given["XShape"].shape[1:] if "XShape" in given else like.shape, like.dtype)()

        def stand_in(held: Held | None, number: int) -> Held | None:
            if held is None or (value := tensor_of(held)) is None or value.dtype.kind != "f":
                return held
            fresh = Input(f"{slot.name}[{number}]", value.shape, value.dtype)()
            actual[fresh] = value
            return with_tensor(held, fresh)

        values = [stand_in(value, number) for number, value in enumerate(as_list(given[slot.name]))]
        return values if slot.is_list else values[0]


class _SavedGradient(_DerivedGradient):
    """Differentiates the trace that the forward operator left."""

    def _differentiate(self, *arguments: Any, **attrs: Any) -> Any:
        given = {slot.name: argument for slot, argument in zip(self.inputs, arguments)}
        saved: Saved = given[self.forward.saves]
        cotangents = [
            (value, _shaped_like(cotangent, value))
            for slot, outputs in saved.outputs.items()
            for output, cotangent in zip(outputs, as_list(given.get(slot + GRAD)))
            if cotangent is not None and output is not None and (value := tensor_of(output)) is not None
        ]
        wanted = [saved.inputs[slot.name.removesuffix(GRAD)] for slot in self.outputs]
        sources = _tensors(wanted)
        found = {
            source: zeros_like(source) if each is None else each
            for source, each in zip(sources, sparse_vjp(cotangents, sources))
        }
        return _like(
            [each if slot.is_list else next(iter(each), None) for slot, each in zip(self.outputs, wanted)], found
        )


def _tensors(arguments: Sequence[Any], with_structure: bool = False) -> list[Value]:
    held = [each for argument in arguments for each in as_list(argument) if each is not None]
    offsets = [level for each in held if with_structure and isinstance(each, Ragged) for level in each.levels]
    return [tensor for tensor in map(tensor_of, held) if tensor is not None] + offsets


def _like(inputs: Sequence[Any], gradients: dict[Value, Value]) -> Any:
    """The gradients, arranged as the inputs are and with their offsets."""

    def one(held: Held | None) -> Held | None:
        return None if held is None or (tensor := tensor_of(held)) is None else with_tensor(held, gradients[tensor])

    outputs = [list(map(one, each)) if isinstance(each, list) else one(each) for each in inputs]
    return outputs if len(outputs) > 1 else outputs[0]


def _shaped_like(given: Value, traced: Value) -> Value:
    require(given.dtype == traced.dtype and shapes_equal(given.shape, traced.shape), f"expected {traced}, got {given}")
    return reshape(given, traced.shape)
