"""Defining a type of layer, as a function from its bottoms to operators."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from headrace.caffe.blobs import FLOAT, MOST_ELEMENTS, Shape
from headrace.caffe.emitting import Emitter, Tensor
from headrace.errors import Origin
from headrace.graph import require
from headrace.ops.user_defined import DEFINED, headrace_custom
from headrace.program.caffe.schema import TRAIN, Message, pb
from headrace.program.desc import OpDesc
from headrace.sizes import product

Counts = int | tuple[int, int]
"""Exactly so many, or the least and the most."""

MANY = 2**31
_Defined = TypeVar("_Defined", bound=Callable[..., Any])


@dataclass(frozen=True)
class LayerType:
    definition: Callable[..., Any]
    """A function that emits operators, or a subclass of `Layer` that runs in Python."""
    bottoms: tuple[int, int]
    tops: tuple[int, int]
    is_loss: bool


def _custom_layer(layer: "LayerEmitter", *bottoms: Tensor) -> list[Tensor]:
    spec = layer.spec
    attrs = {"called": spec.type, "attributes": spec.python_param.param_str}
    tops = layer.outputs(headrace_custom.type, bottoms, parts=len(spec.top), **attrs)
    return [top if layer.traced(top.name).dtype == FLOAT else top.to_float() for top in tops]


class _CustomTypes(Mapping[str, LayerType]):
    """The operators that have been defined with `headrace.custom`."""

    def __getitem__(self, name: str) -> LayerType:
        if name not in DEFINED.by_name:
            raise KeyError(name)
        return LayerType(_custom_layer, (1, MANY), (1, MANY), is_loss=False)

    def __iter__(self) -> Iterator[str]:
        return iter(DEFINED.by_name)

    def __len__(self) -> int:
        return len(DEFINED.by_name)


LAYER_TYPES = ChainMap[str, LayerType]({}, _CustomTypes())  # type: ignore[arg-type]


def layer_type(
    names: str, bottoms: Counts = 1, tops: Counts = 1, is_loss: bool = False
) -> Callable[[_Defined], _Defined]:
    """Registers `definition(layer: LayerEmitter, *bottoms)`, which returns its top or a list of them.

    It may give more tops than the layer names. The first top of a loss has the weight 1 unless the net says otherwise.
    """

    def register(definition: _Defined) -> _Defined:
        ranges = [(each, each) if isinstance(each, int) else each for each in (bottoms, tops)]
        LAYER_TYPES.update(dict.fromkeys(names.split(), LayerType(definition, ranges[0], ranges[1], is_loss)))
        return definition

    return register


def layer_type_list() -> list[str]:
    return sorted(LAYER_TYPES)


@dataclass(frozen=True)
class WeightSpec:
    shape: Shape
    filler: Message
    is_learned: bool


@dataclass(frozen=True)
class Code:
    """What a layer computes. It serves other sizes too, unless it `is_sized`."""

    ops: Sequence[OpDesc]
    detours: Mapping[str, str | None]
    updates: Mapping[str, str]
    """The next value of each weight or state that the forward pass changes."""
    states: Mapping[str, Shape]
    saved: Sequence[str]
    """What the backward pass reads and cannot compute again."""
    is_sized: bool
    reads_overwritten_top: bool
    weights: Sequence[WeightSpec] = field(compare=False)
    bottom_shapes: Sequence[Shape] = field(compare=False)
    top_shapes: Sequence[Shape] = field(compare=False)


class LayerEmitter(Emitter):
    """What a definition gets. It may use ranks, and sizes that its weights fix. For any other size it calls `fixed`."""

    def __init__(self, spec: Message, origin: Origin, prefix: str, weights: Callable[[int, Shape], tuple[str, Shape]]):
        """`weights` gives the variable and the shape of the layer's n-th blob, from the shape that it needs."""
        super().__init__(origin, prefix)
        self.spec, self._find_weight = spec, weights
        self.is_training: bool = spec.phase == TRAIN
        self.is_in_place = bool(spec.top) and spec.top[:1] == spec.bottom[:1]
        self._weights: list[WeightSpec] = []
        self._updates: dict[str, str] = {}
        self._states: dict[str, Shape] = {}
        self._saved: list[str] = []
        self._is_sized = self._reads_overwritten_top = False

    def weight(self, shape: Sequence[int], filler: Message | float = 0.0, is_learned: bool = True) -> Tensor:
        """The layer's next blob."""
        require(min(shape, default=1) > 0 and product(shape) <= MOST_ELEMENTS, f"cannot have weights of shape {shape}")  # type: ignore[operator]
        filler = pb.FillerParameter(value=filler) if isinstance(filler, float) else filler
        name, held = self._find_weight(len(self._weights), tuple(shape))
        self._weights.append(WeightSpec(tuple(shape), filler, is_learned))
        return self.given(name, held) if held == tuple(shape) else self.given(name, held).reshape(*shape)

    def state(self, shape: Shape) -> Tensor:
        """A value that `update` carries from one forward pass to the next. It starts as zeros."""
        name = self.new_name()
        self._states[name], self._is_sized = shape, True
        return self.given(name, shape)

    def update(self, target: Tensor, value: Tensor) -> None:
        self._updates[target.name] = value.name

    def save(self, value: Tensor) -> Tensor:
        """For what is random, or comes from a state."""
        self._saved.append(value.name)
        return value

    def fixed(self, x: Tensor) -> Shape:
        """The shape of `x`, to be written into operators. Other sizes will need other operators."""
        self._is_sized = True
        return x.shape

    def as_caffe_differentiates(self, top: Tensor) -> Tensor:
        """Marks a layer whose gradient Caffe takes from the top's blob, even if a later layer has overwritten that."""
        self._reads_overwritten_top = True
        return top

    def code(self, definition: Callable[..., Any], bottoms: Sequence[tuple[str, Shape]], tops: Sequence[str]) -> Code:
        given = definition(self, *(self.given(*each) for each in bottoms))
        results = [given] if isinstance(given, Tensor) else given
        require(len(results) >= len(tops), f"gives {len(results)} tops, not {len(tops)}")
        made = {name for op in self.ops for name in op.output_names()}
        names: dict[str, str] = {}
        for top, result in zip(tops, results):
            is_its_own = result.name in made and result.name not in names
            names[(result if is_its_own else result.then("assign")).name] = top
        shapes = [Tensor(name, self).shape for name in names]
        return Code(
            [renamed(op, names) for op in self.ops],
            {names.get(name, name): names.get(other, other) if other else None for name, other in self.detours.items()},
            {target: names.get(value, value) for target, value in self._updates.items()},
            self._states,
            self._saved,
            self._is_sized,
            self._reads_overwritten_top,
            self._weights,
            [shape for _, shape in bottoms],
            shapes,
        )


def renamed(op: OpDesc, names: Mapping[str, str]) -> OpDesc:
    inputs, outputs = (
        {slot: [names.get(name, name) for name in each] for slot, each in side.items()}
        for side in (op.inputs, op.outputs)
    )
    return replace(op, inputs=inputs, outputs=outputs)
