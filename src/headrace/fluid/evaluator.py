"""Scores whose totals are variables of the program, so that every step adds to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.errors import user_line
from headrace.fluid import layers, metrics, unique_name
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable, program_guard
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.missing import missing_names
from headrace.runtime.scope import Array

__all__ = ["ChunkEvaluator", "DetectionMAP", "EditDistance", "Evaluator"]


class Evaluator:
    """`states` are the persistable totals, and `metrics` the variables that score a single batch.

    Unlike Fluid, totals that were never reset start at zero, and not at whatever was in memory.
    """

    def __init__(self, name: str, **kwargs: Any) -> None:
        self.helper = LayerHelper(name, **kwargs)
        if self.helper.main_program.current_block().idx:
            raise user_line().error(f"{type(self).__name__} cannot be made inside a loop or a branch")
        self.states: list[Variable] = []
        self.metrics: list[Variable] = []

    def reset(self, executor: Executor, reset_program: Program | None = None) -> None:
        """Set the totals to zero, in the global scope."""
        program = reset_program or Program()
        with program_guard(program):
            for total in self._states_in(program):
                layers.fill_constant(total.shape, total.dtype, 0.0, out=total)
        executor.run(program)

    def eval(self, executor: Executor, eval_program: Program | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define eval()")

    def _create_state(self, suffix: str, dtype: str, shape: Sequence[int] | None) -> Variable:
        name = f"{unique_name.generate(self.helper.name)}_{suffix}"
        self.states.append(self.helper.create_global_variable(True, name=name, dtype=dtype, shape=shape))
        return self.states[-1]

    def _states_in(self, program: Program) -> list[Variable]:
        declare = program.global_block().create_var
        return [declare(name=var.name, shape=var.shape, dtype=var.dtype, persistable=True) for var in self.states]

    def _add_to_states(self, amounts: Sequence[Variable]) -> None:
        for total, amount in zip(self.states, amounts):
            layers.sums([total, amount], out=total)

    def _read_states(self, executor: Executor, program: Program | None) -> list[Array]:
        program = program or Program()
        return executor.run(program, fetch_list=self._states_in(program))


class ChunkEvaluator(Evaluator):
    """`layers.chunk_eval`, with its counts added up over the steps."""

    def __init__(
        self,
        input: Variable,
        label: Variable,
        chunk_scheme: str,
        num_chunk_types: int,
        excluded_chunk_types: Sequence[int] | None = None,
    ) -> None:
        super().__init__("chunk_eval")
        self.num_infer_chunks, self.num_label_chunks, self.num_correct_chunks = (
            self._create_state(f"num_{kind}_chunks", "int64", [1]) for kind in ("infer", "label", "correct")
        )
        results = layers.chunk_eval(input, label, chunk_scheme, num_chunk_types, excluded_chunk_types)
        self.metrics += results[:3]
        self._add_to_states(results[3:])

    def eval(self, executor: Executor, eval_program: Program | None = None) -> tuple[Array, ...]:
        """Precision, recall and F1 since the last reset."""
        scores = metrics.ChunkEvaluator()
        scores.update(*(count.item() for count in self._read_states(executor, eval_program)))
        return tuple(np.array([score], np.float32) for score in scores.eval())


class EditDistance(Evaluator):
    """`layers.edit_distance`, normalised, added up over the steps."""

    def __init__(
        self, input: Variable, label: Variable, ignored_tokens: Sequence[int] | None = None, **kwargs: Any
    ) -> None:
        super().__init__("edit_distance", **kwargs)
        self.total_distance = self._create_state("total_distance", "float32", [1])
        self.seq_num, self.instance_error = (
            self._create_state(name, "int64", [1]) for name in ("seq_num", "instance_error")
        )
        distances, count = layers.edit_distance(input, label, ignored_tokens=ignored_tokens)
        is_exact = layers.equal(distances, layers.fill_constant([1], "float32", 0.0))
        wrong = layers.elementwise_sub(count, layers.reduce_sum(layers.cast(is_exact, "int64")))
        distance = layers.reduce_sum(distances)
        self.metrics += [distance, wrong]
        self._add_to_states([distance, count, wrong])

    def eval(self, executor: Executor, eval_program: Program | None = None) -> tuple[Array, Array]:
        """The mean distance since the last reset, and the share of sequences with any error. NaN if there were none."""
        distance, count, wrong = (total.astype(np.float32) for total in self._read_states(executor, eval_program))
        with np.errstate(invalid="ignore"):
            return distance / count, wrong / count


class DetectionMAP(metrics.DetectionMAP):
    """`metrics.DetectionMAP`, but for the name of one variable."""

    def _flag_name(self) -> None:
        return None


__getattr__ = missing_names("paddle.fluid.evaluator")
