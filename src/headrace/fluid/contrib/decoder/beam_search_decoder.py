"""The two loops over a `StateCell`: along given sequences, and along the best ones found so far."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from headrace.errors import user_line
from headrace.fluid import layers
from headrace.fluid.contrib.decoder.cells import InitState, StateCell
from headrace.fluid.framework import Variable, default_main_program
from headrace.fluid.layers.blocks import around

__all__ = ["BeamSearchDecoder", "InitState", "StateCell", "TrainingDecoder"]


class _Decoder:
    def __init__(self, state_cell: StateCell) -> None:
        self.state_cell, self._stage = state_cell, "before"

    @contextmanager
    def _steps(self, loop: AbstractContextManager[Any]) -> Iterator[None]:
        self._require("before", "block")
        self._stage = "inside"
        self.state_cell._serve(self)
        with loop:
            self._body = default_main_program().current_block()
            yield
        self.state_cell._serve(None)
        self._stage = "after"

    def _require(self, stage: str, method: str) -> None:
        if self._stage != stage:
            raise user_line().error(f"{type(self).__name__}.{method} belongs {stage} its block, not {self._stage} it")

    def _previous(self, first: InitState) -> Variable:
        raise NotImplementedError

    def _pass_on(self, previous: Variable, value: Variable) -> None:
        raise NotImplementedError


class TrainingDecoder(_Decoder):
    """A `DynamicRNN` whose memories are the cell's states."""

    type = 1

    def __init__(self, state_cell: StateCell, name: str | None = None) -> None:
        super().__init__(state_cell)
        self.dynamic_rnn = layers.DynamicRNN()

    def block(self) -> AbstractContextManager[None]:
        return self._steps(self.dynamic_rnn.block())

    def step_input(self, x: Variable) -> Variable:
        return self.dynamic_rnn.step_input(x)

    def static_input(self, x: Variable) -> Variable:
        return self.dynamic_rnn.static_input(x)

    def output(self, *outputs: Variable) -> None:
        self.dynamic_rnn.output(*outputs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.dynamic_rnn(*args, **kwargs)

    def _previous(self, first: InitState) -> Variable:
        return self.dynamic_rnn.memory(first.value, need_reorder=first.need_reorder)

    def _pass_on(self, previous: Variable, value: Variable) -> None:
        self.dynamic_rnn.update_memory(previous, value)


class BeamSearchDecoder(_Decoder):
    """Call `decode`, or write a step of your own in `block`. Then call the decoder for its ids and scores.

    Unlike Fluid, whose search always ends a sequence at the id 1, it ends one at `end_id`.
    """

    type = 2

    def __init__(
        self,
        state_cell: StateCell,
        init_ids: Variable,
        init_scores: Variable,
        target_dict_dim: int,
        word_dim: int,
        input_var_dict: Mapping[str, Variable] | None = None,
        topk_size: int = 50,
        sparse_emb: bool = True,
        max_len: int = 100,
        beam_size: int = 1,
        end_id: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(state_cell)
        self._first_ids, self._first_scores, self._contexts = init_ids, init_scores, input_var_dict or {}
        self._words, self._word_size, self._is_sparse = target_dict_dim, word_dim, sparse_emb
        self._candidates, self._beam_size, self._end_id = topk_size, beam_size, end_id
        self._start, self._step, self._end = (layers.fill_constant([1], "int64", at) for at in (0, 0, max_len))
        self._going = layers.less_than(self._step, self._end)
        self._arrays: dict[str, Variable] = {}  # by the name of what a step reads from each
        self._writes: dict[str, Variable] = {}
        self._results: dict[str, Variable] = {}

    @contextmanager
    def block(self) -> Iterator[None]:
        with self._steps(layers.While(self._going).block()):
            yield
            with layers.Switch() as switch, switch.case(self._going):
                layers.increment(self._step)
                for name, value in self._writes.items():
                    layers.array_write(value, self._step, self._arrays[name])
                layers.less_than(self._step, self._end, cond=self._going)

    def read_array(self, init: Variable, is_ids: bool = False, is_scores: bool = False) -> Variable:
        """`init` at the first step, and later what the step before gave to `update_array`."""
        self._require("inside", "read_array")
        if is_ids and is_scores:
            raise user_line().error("read_array: one array cannot hold both the ids and the scores")
        with around(self._body):
            array = layers.array_write(init, self._start)
        if is_ids or is_scores:
            self._results["ids" if is_ids else "scores"] = array
        value = layers.array_read(array, self._step)
        self._arrays[value.name] = array
        return value

    def update_array(self, array: Variable, value: Variable) -> None:
        self._require("inside", "update_array")
        if array.name not in self._arrays:
            raise user_line().error(f"update_array: {array.name} is not something that read_array gave")
        self._writes[array.name] = value

    def early_stop(self) -> None:
        """End the search, without this step's updates."""
        layers.fill_constant([1], "bool", 0, out=self._going)

    def decode(self) -> None:
        """The usual step. The cell's inputs are those of `input_var_dict`, and otherwise the last word's embedding."""
        cell = self.state_cell
        with self.block():
            ids = self.read_array(self._first_ids, is_ids=True)
            scores = self.read_array(self._first_scores, is_scores=True)
            embedded = layers.embedding(ids, [self._words, self._word_size], self._is_sparse)
            inputs = dict.fromkeys(cell._inputs, embedded)
            for name, first in self._contexts.items():
                context = self.read_array(first)
                inputs[name] = layers.sequence_expand(context, scores)
                self.update_array(context, inputs[name])
            for name, state in cell._states().items():
                cell.set_state(name, layers.sequence_expand(state, scores))
            cell.compute_state(inputs)
            cell.update_states()

            chances = layers.fc(layers.lod_reset(cell.out_state(), scores), self._words, act="softmax")
            best, words = layers.topk(chances, self._candidates)
            totals = layers.elementwise_add(layers.log(best), layers.reshape(scores, [-1]), axis=0)
            next_ids, next_scores = layers.beam_search(ids, scores, words, totals, self._beam_size, self._end_id)[:2]
            self.update_array(ids, next_ids)
            self.update_array(scores, next_scores)
            layers.logical_not(layers.is_empty(next_ids), out=self._going)

    def __call__(self) -> tuple[Variable, Variable]:
        self._require("after", "__call__")
        if len(self._results) < 2:
            raise user_line().error("the decoder's block must call read_array with is_ids, and with is_scores")
        return layers.beam_search_decode(self._results["ids"], self._results["scores"], self._beam_size, self._end_id)

    def _previous(self, first: InitState) -> Variable:
        return self.read_array(first.value)

    def _pass_on(self, previous: Variable, value: Variable) -> None:
        self.update_array(previous, value)
