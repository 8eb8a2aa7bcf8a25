"""Beam search over dense tensors, whose first two axes are the batch and the beam."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace.errors import user_line
from headrace.fluid.framework import Variable, convert_dtype
from headrace.fluid.layers import positions
from headrace.fluid.layers.activations import log
from headrace.fluid.layers.arithmetic import elementwise_add
from headrace.fluid.layers.cells import RNNCell
from headrace.fluid.layers.classification import softmax
from headrace.fluid.layers.decoders import Decoder, Layer
from headrace.fluid.layers.logic import equal, logical_not, logical_or
from headrace.fluid.layers.reductions import topk
from headrace.fluid.layers.shapes import expand, reshape, shape, stack, unsqueeze
from headrace.fluid.layers.tensor import assign, cast, fill_constant, fill_constant_batch_size_like, zeros_like
from headrace.fluid.layers.utils import flatten, map_structure

__all__ = ["BeamSearchDecoder"]

_IMPOSSIBLE = -1e9
"""A log probability. It is finite, so that it can be multiplied by 0."""


def _sizes_from(x: Variable, first: int) -> list[int | Variable]:
    return [shape(x)[axis] if size < 0 else size for axis, size in enumerate(x.shape) if axis >= first]


def _tiled(x: Variable, beam_size: int) -> Variable:
    return expand(unsqueeze(x, [1]), [1, beam_size] + [1] * (len(x.shape) - 1))


def _merged(x: Variable) -> Variable:
    return reshape(x, [-1, *_sizes_from(x, 2)])


def _taking(choices: Variable) -> Callable[[Variable], Variable]:
    """A function that gives `x[b, choices[b, k]]` for each `b` and `k`."""
    batches = _tiled(positions.range(0, shape(choices)[0], 1, "int64"), choices.shape[1])
    coordinates = stack([batches, choices], axis=2)
    return lambda x: positions.gather_nd(x, coordinates)


def _certain(position: int, count: int, like: Variable) -> Variable:
    """Log probabilities that allow only one of `count` choices."""
    row = np.where(np.arange(count) == position, 0, _IMPOSSIBLE).astype("float32")
    return cast(assign(row), convert_dtype(like.dtype))


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences for each example. `cell` sees them as one large batch."""

    class OutputWrapper(NamedTuple):
        scores: Variable
        predicted_ids: Variable
        parent_ids: Variable

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Variable
        finished: Variable
        lengths: Variable

    def __init__(
        self,
        cell: RNNCell,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Layer | None = None,
        output_fn: Layer | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Variable, beam_size: int) -> Variable:
        """Each row of `x`, `beam_size` times over: for what the cell reads besides its inputs and states."""
        return _merged(_tiled(x, beam_size))

    def _split(self, x: Variable) -> Variable:
        return reshape(x, [-1, self.beam_size, *_sizes_from(x, 1)])

    def _embedded(self, ids: Variable) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Variable]:
        like = flatten(initial_cell_states)[0]

        def filled(dtype: str, value: int) -> Variable:
            return fill_constant_batch_size_like(like, [-1, self.beam_size], dtype, value)

        ids, zeros, finished = filled("int64", self.start_token), filled("float32", 0), filled("bool", 0)
        # The candidates start alike, so only the first may be continued.
        log_probs = zeros + _certain(0, self.beam_size, zeros)
        states = map_structure(lambda x: _tiled(x, self.beam_size), initial_cell_states)
        return self._embedded(ids), self.StateWrapper(states, log_probs, finished, zeros_like(ids)), finished

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Variable]:
        results = self.cell(*map_structure(_merged, [inputs, states.cell_states]), **kwargs)
        outputs, cell_states = map_structure(self._split, results)
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        chosen, following = self._choose(logits, states._replace(cell_states=cell_states))
        return chosen, following, self._embedded(chosen.predicted_ids), following.finished

    def _choose(self, logits: Variable, beam: StateWrapper) -> tuple[OutputWrapper, StateWrapper]:
        words = logits.shape[-1]
        if not 0 <= self.end_token < words:
            raise user_line().error(f"BeamSearchDecoder: end_token {self.end_token} is outside its {words} outputs")
        # A candidate that has finished can only repeat the end token, at no cost.
        is_done = unsqueeze(cast(beam.finished, logits.dtype), [2])
        gains = log(softmax(logits)) * (1 - is_done) + is_done * _certain(self.end_token, words, logits)
        totals = elementwise_add(cast(gains, beam.log_probs.dtype), beam.log_probs, axis=0)
        totals = reshape(totals, [-1, self.beam_size * words])

        scores, best = topk(totals, self.beam_size)
        count = fill_constant([1], "int64", words)
        parents, ids = best // count, best % count
        states, finished, lengths = map_structure(_taking(parents), [beam.cell_states, beam.finished, beam.lengths])
        lengths = lengths + cast(logical_not(finished), "int64")
        finished = logical_or(finished, equal(ids, fill_constant([1], "int64", self.end_token)))
        log_probs = _taking(best)(totals)  # equal to the scores, which have no gradient
        return self.OutputWrapper(scores, ids, parents), self.StateWrapper(states, log_probs, finished, lengths)

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Variable) -> tuple[Any, Any]:
        """The ids of the last candidates, likeliest first."""
        return positions.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states
