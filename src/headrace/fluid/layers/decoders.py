"""What `dynamic_decode` runs: the interface, and a decoder that follows one choice at each step."""

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace.fluid.framework import Variable
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.cells import RNNCell
from headrace.fluid.layers.classification import softmax
from headrace.fluid.layers.logic import equal, less_equal
from headrace.fluid.layers.reductions import argmax
from headrace.fluid.layers.sampling import sampling_id
from headrace.fluid.layers.shapes import pad
from headrace.fluid.layers.tensor import cast, fill_constant, fill_constant_batch_size_like
from headrace.fluid.layers.utils import map_structure

__all__ = [
    "BasicDecoder",
    "DecodeHelper",
    "Decoder",
    "GreedyEmbeddingHelper",
    "SampleEmbeddingHelper",
    "TrainingHelper",
]

Layer = Callable[[Any], Any]


def _undefined(instance: object, method: str) -> NotImplementedError:
    return NotImplementedError(f"{type(instance).__name__} must define {method}")


class Decoder:
    """The base of decoders. Inputs, outputs and states may be nested."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        """The first inputs, the first states, and which sequences have finished already."""
        raise _undefined(self, "initialize")

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Variable]:
        """The outputs, the next states, the next inputs, and which sequences have finished."""
        raise _undefined(self, "step")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Variable) -> tuple[Any, Any]:
        """Optional: the results, from the outputs of all the steps with time first, and the last states."""
        raise _undefined(self, "finalize")


class DecodeHelper:
    """How a BasicDecoder chooses ids and inputs."""

    def initialize(self) -> tuple[Any, Variable]:
        """The first inputs, and which sequences have finished already."""
        raise _undefined(self, "initialize")

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        """An id for each row of `outputs`."""
        raise _undefined(self, "sample")

    def next_inputs(self, time: Variable, outputs: Any, states: Any, sample_ids: Variable) -> tuple[Variable, Any, Any]:
        """Which sequences have finished, the next inputs, and the next states."""
        raise _undefined(self, "next_inputs")


class TrainingHelper(DecodeHelper):
    """Feeds the given padded `inputs`, whatever the decoder predicts."""

    def __init__(self, inputs: Any, sequence_length: Variable, time_major: bool = False) -> None:
        self.inputs, self.sequence_length, self.time_major = inputs, sequence_length, time_major
        self._padded = map_structure(self._with_another_step, inputs)

    def _with_another_step(self, x: Variable) -> Variable:
        """The last step still asks for the next input."""
        widths = [0] * (2 * len(x.shape))
        widths[1 if self.time_major else 3] = 1
        return pad(x, widths)

    def _at(self, time: Variable) -> tuple[Any, Variable]:
        inputs = map_structure(lambda x: x[time] if self.time_major else x[:, time], self._padded)
        return inputs, less_equal(self.sequence_length, cast(time, self.sequence_length.dtype))

    def initialize(self) -> tuple[Any, Variable]:
        return self._at(fill_constant([1], "int64", 0))

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        return argmax(outputs, axis=-1)

    def next_inputs(self, time: Variable, outputs: Any, states: Any, sample_ids: Variable) -> tuple[Variable, Any, Any]:
        inputs, finished = self._at(time + 1)
        return finished, inputs, states


class GreedyEmbeddingHelper(DecodeHelper):
    """Feeds back the embedding of the likeliest id, until that is `end_token`."""

    def __init__(self, embedding_fn: Layer, start_tokens: Variable, end_token: int) -> None:
        self.embedding_fn, self.start_tokens = embedding_fn, start_tokens
        self.end_token = fill_constant([1], "int64", end_token)

    def initialize(self) -> tuple[Any, Variable]:
        return self.embedding_fn(self.start_tokens), fill_constant_batch_size_like(self.start_tokens, [-1], "bool", 0)

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        return argmax(outputs, axis=-1)

    def next_inputs(self, time: Variable, outputs: Any, states: Any, sample_ids: Variable) -> tuple[Variable, Any, Any]:
        return equal(sample_ids, self.end_token), self.embedding_fn(sample_ids), states


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Draws each id from the softmax of the outputs, which are first divided by any temperature."""

    def __init__(
        self,
        embedding_fn: Layer,
        start_tokens: Variable,
        end_token: int,
        softmax_temperature: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding_fn, start_tokens, end_token)
        self.softmax_temperature, self.seed = softmax_temperature, seed

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        logits = outputs if self.softmax_temperature is None else outputs / self.softmax_temperature
        return sampling_id(without_gradient(softmax(logits)), seed=self.seed or 0)


class BasicDecoder(Decoder):
    """Runs `cell` and then any `output_fn`, and leaves the choices to `helper`."""

    class OutputWrapper(NamedTuple):
        cell_outputs: Any
        sample_ids: Variable

    def __init__(self, cell: RNNCell, helper: DecodeHelper, output_fn: Layer | None = None) -> None:
        self.cell, self.helper, self.output_fn = cell, helper, output_fn

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Variable]:
        inputs, finished = self.helper.initialize()
        return inputs, initial_cell_states, finished

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Variable]:
        outputs, states = self.cell(inputs, states, **kwargs)
        if self.output_fn is not None:
            outputs = self.output_fn(outputs)
        ids = without_gradient(self.helper.sample(time=time, outputs=outputs, states=states))
        finished, inputs, states = self.helper.next_inputs(time=time, outputs=outputs, states=states, sample_ids=ids)
        return self.OutputWrapper(outputs, ids), states, inputs, finished
