"""Mean average precision over many batches. It is reached through `fluid.metrics` and `fluid.evaluator`."""

from functools import partial

from headrace.errors import user_line
from headrace.fluid import layers, unique_name
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable, program_guard
from headrace.fluid.initializer import Constant
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.detection import detection_map

_STATES = {"accum_pos_count": "int32", "accum_true_pos": "float32", "accum_false_pos": "float32"}


class DetectionMAP:
    """Appends `detection_map` twice: for the batch, and for all batches since the last reset.

    As in Fluid, `background_label` has no effect.
    """

    def __init__(
        self,
        input: Variable,
        gt_label: Variable,
        gt_box: Variable,
        gt_difficult: Variable | None = None,
        class_num: int | None = None,
        background_label: int = 0,
        overlap_threshold: float = 0.5,
        evaluate_difficult: bool = True,
        ap_version: str = "integral",
    ) -> None:
        if class_num is None:
            raise user_line().error("DetectionMAP needs class_num")
        self.helper = helper = LayerHelper("map_eval", gt_box=gt_box)
        marks = [
            layers.cast(each, helper.input_dtype("gt_box")) for each in (gt_label, gt_difficult) if each is not None
        ]
        objects = layers.concat([*marks, gt_box], 1)
        score = partial(
            detection_map, input, objects, class_num, 0, overlap_threshold, evaluate_difficult, ap_version=ap_version
        )
        self.cur_map = score()
        self.states = [
            helper.create_global_variable(True, name=self._state_name(suffix), dtype=dtype)
            for suffix, dtype in _STATES.items()
        ]
        self.has_state = helper.create_global_variable(True, name=self._flag_name(), dtype="int32", shape=[1])
        helper.set_variable_initializer(self.has_state, Constant(0))
        self.accum_map = score(has_state=self.has_state, input_states=self.states, out_states=self.states)
        layers.fill_constant([1], "int32", 1, out=self.has_state)

    def _state_name(self, suffix: str) -> str:
        return f"{unique_name.generate(self.helper.name)}_{suffix}"

    def _flag_name(self) -> str | None:
        return self._state_name("has_state")

    def get_map_var(self) -> tuple[Variable, Variable]:
        """The variables to fetch: for the batch, and since the last reset."""
        return self.cur_map, self.accum_map

    def reset(self, executor: Executor, reset_program: Program | None = None) -> None:
        """Forget the batches so far, in the global scope."""
        program = reset_program or Program()
        with program_guard(program):
            flag = program.global_block().create_var(
                name=self.has_state.name, shape=[1], dtype="int32", persistable=True
            )
            layers.fill_constant([1], "int32", 0, out=flag)
        executor.run(program)
