"""Turns the samples beside each operator into small Programs, and runs them."""

import hashlib
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
from ops.structure import ADAPTERS, densifying, height_of, is_part, joined, levels_of, parts_of, selecting, taken_apart

from headrace.errors import Origin
from headrace.execution import Step, interpreting
from headrace.execution.dataflow import RANDOM_STATE
from headrace.graph.core import measured_in
from headrace.graph.facts import Facts, recording
from headrace.graph.sources import Input
from headrace.ops import OPERATORS, gradient_ops, make_attribute
from headrace.ops.control.define import ControlOperator
from headrace.ops.lowering import AnyContext
from headrace.ops.registry import Operator
from headrace.ops.samples import Cut, Draw, Sample, Selection
from headrace.ops.values import Ragged, SelectedRows, tensor_of
from headrace.program.desc import ELEMENT_TYPES, EMPTY, GRAD, BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.runtime.scope import Scope

RECORDED = Path(__file__).with_name("recorded")
GRADIENT_TYPES = {operator.gradient_type for operator in OPERATORS.values()}
FORWARD = [
    operator
    for operator in OPERATORS.values()
    if operator.type not in GRADIENT_TYPES and not isinstance(operator, ControlOperator)
]


def family(operator):
    return operator.function.__module__.removeprefix("headrace.ops.")


def draw(spec, seed):
    # RandomState's streams are frozen, so a new NumPy does not outdate the recordings.
    generator = np.random.RandomState(zlib.crc32(seed.encode()))
    sampler = generator.uniform if np.dtype(spec.dtype).kind == "f" else generator.randint
    return np.asarray(sampler(spec.low, spec.high, spec.shape)).astype(spec.dtype)


def draw_like(array, seed):
    return draw(Draw(array.shape, array.dtype, -1, 1), seed)


def declare(name, array, symbolic):
    shape = (-1, *array.shape[1:]) if symbolic and array.ndim else array.shape
    return VarDesc(name, dtype=ELEMENT_TYPES[array.dtype], shape=shape)


def declarations(feeds, symbolic):
    variables = {name: declare(name, array, symbolic) for name, array in feeds.items()}
    for name, var in variables.items():
        var.lod_level = len(levels_of(name, feeds))
    return variables


def run(ops, feeds, fetches, symbolic=False):
    """The fetched arrays by name. Random operators draw the same numbers on every call."""
    variables = {name: VarDesc(name) for op in ops for name in op.output_names()}
    variables |= declarations(feeds, symbolic)
    selections = [selecting(name, height) for name in feeds if (height := height_of(name, feeds)) is not None]
    ops = [*selections, *ops, *map(densifying, fetches)]
    fed = [name for name in feeds if not is_part(name) or name.endswith(":rows")]
    scope = Scope()
    scope.declare(RANDOM_STATE).assign(np.array([7, 0], np.int64))
    with patch.dict(OPERATORS, ADAPTERS):
        step = Step(ProgramDesc([BlockDesc(vars=variables, ops=ops)]), fed, list(fetches))
        results = step.run(scope, [joined(name, feeds) for name in fed])
    return {part: array for name, result in zip(fetches, results) for part, array in taken_apart(name, result).items()}


def interpret(ops, feeds, fetches):
    with interpreting():
        return run(ops, feeds, fetches)


def assert_close(actual, expected, name, tolerance=1e-5):
    """Floats may be off by `tolerance` times the largest finite magnitude. All else must be equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


@dataclass
class Case:
    """One sample as an operator on named variables, with the operators of its gradient."""

    operator: Operator
    sample: Sample
    prefix: str = ""
    """Keeps variables apart where cases share a Program."""
    widen: bool = False
    """Whether float32 inputs become float64."""
    label: str = field(default="", compare=False)

    def __post_init__(self):
        self.inputs, self.feeds, self.drawn = {}, {}, set()
        assert len(self.sample.inputs) <= len(self.operator.inputs), f"{self.label} has too many inputs"
        for slot, given in zip(self.operator.inputs, self.sample.inputs):
            specs = [] if given is None else given if slot.is_list else [given]
            self.inputs[slot.name] = [self._feed(f"{slot.name}.{n}", spec) for n, spec in enumerate(specs)]
        self.attrs = {
            name: make_attribute(self.operator.type, name, value) for name, value in self.sample.attrs.items()
        }

    def _feed(self, local_name, spec):
        name = self.prefix + local_name
        self.feeds |= parts_of(name, spec)
        spec = spec.tensor if isinstance(spec, Cut | Selection) else spec
        if isinstance(spec, Draw):
            self.drawn.add(name)
        array = draw(spec, local_name) if isinstance(spec, Draw) else np.asarray(spec)
        self.feeds[name] = array.astype(np.float64) if self.widen and array.dtype == np.float32 else array
        return name

    def widened(self):
        return replace(self, widen=True)

    @cached_property
    def key(self):
        """Names the recording, and changes whenever the sample does."""
        feeds = [(name, array.dtype.name, array.shape, array.tobytes()) for name, array in self.feeds.items()]
        attrs = sorted((name, attribute.value) for name, attribute in self.attrs.items())
        return f"{self.operator.type}-{hashlib.sha256(repr((feeds, attrs)).encode()).hexdigest()[:8]}"

    def op_with(self, outputs):
        return OpDesc(self.operator.type, self.inputs, outputs, self.attrs, Origin(self.label))

    def _output_name(self, slot, number):
        # Fluid insists that ParamOut, MeanOut and their like are the inputs that they update.
        updated = self.inputs.get(slot.removesuffix("Out")) if slot.endswith("Out") else None
        return updated[number] if updated else f"{self.prefix}{slot}.result{number}"

    @cached_property
    def _traced(self):
        """For each output slot, its variables and their values, which are None where they are left unset."""
        values = {name: Input(name, array.shape, array.dtype)() for name, array in self.feeds.items()}

        def held(name):
            if (height := height_of(name, self.feeds)) is not None:
                return SelectedRows(values[name], values[f"{name}:rows"], height)
            return Ragged(values[name], tuple(levels)) if (levels := levels_of(name, values)) else values[name]

        with recording(Facts({})):
            inputs = {slot: list(map(held, names)) for slot, names in self.inputs.items()}
            results = self.operator.lower(inputs, self.attrs, AnyContext())
        return {
            slot: {self._output_name(slot, number): value for number, value in enumerate(values)}
            for slot, values in results.items()
        }

    @cached_property
    def op(self):
        optional = {slot.name for slot in self.operator.outputs if slot.optional}
        return self.op_with(
            {
                slot: [name for name, value in values.items() if value is not None or slot not in optional]
                for slot, values in self._traced.items()
            }
        )

    @cached_property
    def results(self):
        """The outputs that hold tensors, and those tensors."""
        held = {name: value for each in self._traced.values() for name, value in each.items() if value is not None}
        return {name: tensor for name, value in held.items() if (tensor := tensor_of(value)) is not None}

    @cached_property
    def backward(self):
        floating = {name for name, each in (self.feeds | self.results).items() if each.dtype.kind == "f"}
        if floating.isdisjoint(self.feeds) or floating.isdisjoint(self.results):
            return []
        return gradient_ops(self.op, lambda name: name + GRAD if name in floating else EMPTY)

    @cached_property
    def cotangents(self):
        read = {name for op in self.backward for name in op.input_names()}
        outputs = [name for name in self.results if name + GRAD in read]
        cotangents = {}
        for part, array in interpret([self.op], self.feeds, outputs).items() if outputs else ():
            name, colon, level = part.partition(":")
            cotangents[name + GRAD + colon + level] = (
                array if level else draw_like(array, name.removeprefix(self.prefix))
            )
        return cotangents

    @cached_property
    def gradients(self):
        written = {name for op in self.backward for name in op.output_names()}
        return [name + GRAD for name in self.feeds if name + GRAD in written]

    @cached_property
    def marks(self):
        """Different offsets for each input, by which to see whose reach the outputs. Only where it cannot read them."""
        if any(Ragged in kinds for kinds in self.operator.kinds.values()) or any(map(is_part, self.feeds)):
            return {}
        if any(measured_in(*value.shape[:1]) for value in self.results.values()):
            return {}  # whether the offsets fit would be known only as the step runs
        marked = [name for name, array in self.feeds.items() if array.ndim and name not in self.results]
        return {f"{name}:0": np.array([0] * n + [len(self.feeds[name])]) for n, name in enumerate(marked, 1)}

    @property
    def ops(self):
        return [self.op, *self.backward]

    @property
    def fetches(self):
        return [*self.results, *self.gradients]

    def interpret(self):
        """Fluid is careless of the offsets of gradients, so those are left out."""
        found = interpret(self.ops, self.feeds | self.cotangents, self.fetches)
        return {name: array for name, array in found.items() if f"{GRAD}:" not in name}


CASES = [
    Case(operator, sample, label=f"{operator.type}-{number}")
    for operator in FORWARD
    for number, sample in enumerate(operator.samples)
]
