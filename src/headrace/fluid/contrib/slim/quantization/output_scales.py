"""Recording how large operators' results are, for engines that keep them in fixed point too."""

from functools import partial

from headrace.fluid.contrib.freezing import keep_in
from headrace.fluid.contrib.rounding import CONVOLUTIONS, Rounder
from headrace.fluid.contrib.slim.quantization.marks import given_scope, holds_floats, in_role_of, program_of, result
from headrace.fluid.framework import IrGraph, Operator, Program
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope, _fetch_var

WATCHED_TYPES = (
    *CONVOLUTIONS,
    *("batch_norm", "concat", "elementwise_add", "elementwise_mul", "leaky_relu", "matmul", "mul", "pool2d", "prelu"),
    *("relu", "relu6", "reshape2", "scale", "sigmoid", "softmax", "swish", "tanh", "transpose2"),
)


def _watched(program: Program) -> list[Operator]:
    return [op for op in program.global_block().ops if op.type in WATCHED_TYPES and holds_floats(result(op))]


class OutScaleForTrainingPass:
    """Keeps a moving average of each result's largest magnitude, in a variable whose name adds `@scale`."""

    def __init__(self, scope: Scope | None = None, place: Place | None = None, moving_rate: float = 0.9) -> None:
        self._scope, self._moving_rate = scope, moving_rate

    def apply(self, graph: IrGraph) -> IrGraph:
        program = program_of(graph)
        keep = partial(keep_in, given_scope(self._scope), program)
        rounder = Rounder(keep, keep, graph.is_test(), self._moving_rate)
        for op in _watched(program):
            x, attrs = result(op), dict[str, object]()
            inputs, outputs = {"X": x}, {"Out": x, "OutScale": keep(f"{x.name}@scale", x, 1, 1)}
            rounder.add_averages(x, "scale_{}@", inputs, outputs, attrs)
            with in_role_of(op):
                op.block._insert_op(op.idx + 1, "moving_average_abs_max_scale", inputs, outputs, attrs)
        return graph


class OutScaleForInferencePass:
    """Writes those averages into the operators, as the attribute `out_threshold`."""

    def __init__(self, scope: Scope | None = None) -> None:
        self._scope = scope

    def apply(self, graph: IrGraph) -> IrGraph:
        for op in _watched(program_of(graph)):
            op._set_attr("out_threshold", _fetch_var(f"{result(op).name}@scale", given_scope(self._scope)).item())
        return graph
