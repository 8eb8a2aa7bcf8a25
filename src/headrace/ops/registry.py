"""Operators: each is one function from graph values to graph values, with Fluid's names for its slots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, Protocol, TypeVar

from headrace.errors import OperandError
from headrace.graph import Value, require
from headrace.graph.host import HostType
from headrace.graph.random import Key
from headrace.ops.attributes import (
    FROM_CONTEXT,
    HINT_SUFFIXES,
    HINTS,
    declared_types,
    keyword_parameters,
    positional_kinds,
    typed_attribute,
)
from headrace.ops.samples import Sample
from headrace.ops.values import Composite, Held, Ragged, Saved, aliased, cut_like
from headrace.program.desc import GRAD, Attribute, AttrType, OpDesc
from headrace.runtime.host import HostFunction

Slots = dict[str, list[Held | None]]
"""The values in each slot. None stands for a variable that is left out."""

GradientMaker = Callable[[OpDesc, Callable[[str], str]], list[OpDesc]]
"""From an operator, and the name of each variable's gradient, to the operators that compute its gradients."""

Kinds = tuple[type, ...]

Function = TypeVar("Function", bound=Callable[..., Any])


class Randomness(Protocol):
    """What a definition gets if it has a keyword parameter called `random`."""

    def fresh(self, seed: int) -> Key:
        """A key that differs for each operator and each step. With a seed of 0 it differs for each scope too."""


class Effects(Protocol):
    """What a definition gets if it has a keyword parameter called `effects`."""

    def call_in_order(
        self, function: HostFunction, inputs: Sequence[Value], outputs: Sequence[HostType] = (), **constants: Any
    ) -> list[Value]:
        """As `host_call`, but in the program's order and whether or not anything reads the results.

        The function's first argument is a token, which it hands on as its first result.
        """


class Context(Randomness, Effects, Protocol):
    """Where an operator is applied."""


@dataclass(frozen=True)
class Slot:
    name: str
    is_list: bool
    optional: bool


def parse_slots(text: str) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
    """Inputs and outputs from, say, `X[] Bias? -> Out`."""
    inputs, outputs = (
        tuple(Slot(word.rstrip("[]?"), "[]" in word, "?" in word) for word in side.split()) for side in text.split("->")
    )
    return inputs, outputs


@dataclass
class Operator:
    """A definition. Its positional parameters are the input slots and its keyword parameters the attributes.

    It returns a value for each output slot (a list for a list slot, None for one it leaves unset).

    A parameter's annotation says what it takes. Given sequences, one that takes only a Value gets their rows; and if
    no parameter takes Ragged, offsets pass as `lod_from` says to outputs that have as many rows.
    """

    type: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    function: Callable[..., Any]
    ignores: frozenset[str] = frozenset()
    samples: Sequence[Sample] = ()
    rejects: Sequence[tuple[Sample, str]] = ()
    lod_from: str | None = None
    """As in `X -> Out Indices, Y -> Mask`. By default, from the first input to the first output; if empty, none."""
    saves: str = ""
    """An output slot that is to hold the operator's trace, for its gradient."""
    scratch: frozenset[str] = frozenset()
    """Output slots that only Fluid's own gradient kernel reads. The definition gives None for them."""
    gradient_type: str | None = None
    gradient_maker: GradientMaker | None = field(default=None, repr=False)

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        return self.function(*inputs, **attrs)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return keyword_parameters(self.function)

    @cached_property
    def attribute_types(self) -> dict[str, AttrType]:
        return declared_types(self.parameters)

    @cached_property
    def kinds(self) -> dict[str, Kinds]:
        """What each input slot takes."""
        return dict(zip((slot.name for slot in self.inputs), positional_kinds(self.function)))

    @property
    def opaque(self) -> frozenset[str]:
        """The output slots that hold no tensor, though they do in Fluid."""
        return self.scratch.union(self.saves.split())

    def default_attributes(self) -> dict[str, Attribute]:
        defaults = {name: each.default for name, each in self.parameters.items() if each.default is not each.empty}
        return {name: typed_attribute(name, value, self.attribute_types[name]) for name, value in defaults.items()}

    def attributes_from(self, forward: OpDesc) -> dict[str, Attribute]:
        """For a gradient operator: those of the forward one that it takes, and its defaults for the rest."""
        shared = {name: each for name, each in forward.attrs.items() if name in self.attribute_types}
        return self.default_attributes() | shared

    def gradient(self, function: Function) -> Function:
        """Write the gradient by hand, as a function of the gradient operator's slots and the attributes it needs."""
        assert self.gradient_type is not None, f"{self.type} lists no gradient slots"
        backward = OPERATORS[self.gradient_type]
        ignores = self.ignores.union(self.parameters)
        OPERATORS[backward.type] = Operator(backward.type, backward.inputs, backward.outputs, function, ignores)
        return function

    def gradient_ops(self, maker: GradientMaker) -> GradientMaker:
        """Give the gradient as other operators."""
        self.gradient_maker = maker
        return maker

    def lower(self, inputs: Slots, attrs: Mapping[str, Attribute], context: Context) -> Slots:
        known = {slot.name for slot in self.inputs}
        for name, values in inputs.items():
            require(name in known or not values, f"the input {name} is not supported")
        given = {
            slot.name: [_accepted(slot, self.kinds[slot.name], each) for each in inputs.get(slot.name, [])]
            for slot in self.inputs
        }
        if self.saves:
            given = {name: list(map(aliased, each)) for name, each in given.items()}
        keywords = self.keywords(attrs) | {name: context for name in FROM_CONTEXT if name in self.parameters}
        results = self.function(*(_argument(slot, given[slot.name]) for slot in self.inputs), **keywords)
        results = results if len(self.outputs) > 1 else [results]
        outputs: Slots = {
            slot.name: list(each) if slot.is_list else [each] for slot, each in zip(self.outputs, results, strict=True)
        }
        outputs |= {name: [Saved({}, {})] for name in self.scratch}
        if self.saves:
            outputs[self.saves] = [Saved(given, dict(outputs))]
        if any(Ragged in kinds for kinds in self.kinds.values()):
            return outputs
        return {name: self._with_lod(name, values, inputs) for name, values in outputs.items()}

    def _with_lod(self, slot: str, outputs: list[Held | None], inputs: Slots) -> list[Held | None]:
        if slot.endswith(GRAD) and slot.removesuffix(GRAD) in inputs:
            sources = inputs[slot.removesuffix(GRAD)]
        else:
            routes = self.inputs[0].name if self.lod_from is None and self.inputs else self.lod_from or ""
            sources = []
            for source, _, targets in (route.partition(" -> ") for route in routes.split(", ")):
                if slot in (targets.split() or [self.outputs[0].name]):
                    sources = inputs.get(source, [])[:1] * len(outputs)
        return [cut_like(value, like) for value, like in zip_longest(outputs, sources[: len(outputs)])]

    def keywords(self, attrs: Mapping[str, Attribute]) -> dict[str, Any]:
        keywords = {name: default.value for name, default in self.default_attributes().items()}
        for name, attribute in attrs.items():
            if name in self.attribute_types:
                keywords[name] = typed_attribute(name, attribute.value, self.attribute_types[name]).value
            else:
                is_hint = name in HINTS or name.endswith(HINT_SUFFIXES)
                harmless = not attribute.value or is_hint or name in self.ignores
                require(harmless, f"the attribute {name}={attribute.value!r} is not supported")
        for name in self.attribute_types:
            require(name in keywords, f"the attribute {name} is missing")
        return {self.parameters[name].name: value for name, value in keywords.items()}


def _accepted(slot: Slot, kinds: Kinds, held: Held | None) -> Held | None:
    if held is None or isinstance(held, kinds):
        return held
    if isinstance(held, Ragged) and Value in kinds:
        return held.values
    wanted = " or ".join(
        kind.noun if issubclass(kind, Composite) else "a tensor" for kind in kinds if kind is not type(None)
    )
    hint = "declare the input with lod_level=1, and feed it a LoDTensor" if Ragged in kinds else ""
    raise OperandError(
        f"the input {slot.name} needs {wanted}, got {held if isinstance(held, Value) else held.noun}", hint
    )


def _argument(slot: Slot, values: list[Held | None]) -> list[Held | None] | Held | None:
    require(slot.optional or any(value is not None for value in values), f"the input {slot.name} is missing")
    if slot.is_list:
        return values
    require(len(values) <= 1, f"the input {slot.name} takes one variable, got {len(values)}")
    return values[0] if values else None


OPERATORS: dict[str, Operator] = {}


def find_operator(op_type: str) -> Operator:
    if op_type not in OPERATORS:
        raise OperandError("headrace does not have this operator")
    return OPERATORS[op_type]


def make_attributes(op_type: str, values: Mapping[str, Any]) -> dict[str, Attribute]:
    """Those, and the operator's defaults for the rest."""
    defaults = OPERATORS[op_type].default_attributes() if op_type in OPERATORS else {}
    return defaults | {name: make_attribute(op_type, name, value) for name, value in values.items()}


def make_attribute(op_type: str, name: str, value: Any) -> Attribute:
    """A Python value as an attribute, of the type that the operator declares if it declares one."""
    declared = OPERATORS[op_type].attribute_types if op_type in OPERATORS else {}
    return typed_attribute(name, value, AttrType.STRINGS if name == "op_role_var" else declared.get(name))
