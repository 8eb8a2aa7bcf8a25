"""The passes that put fake quantization into a graph. Gradients pass straight through it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from headrace.arguments import require_among
from headrace.fluid.contrib.freezing import keep_in
from headrace.fluid.contrib.rounding import (
    BY_CHANNEL,
    CONVOLUTIONS,
    FIRST_SCALE,
    METHODS,
    Rounder,
    like,
    require_bits,
    round_inputs,
)
from headrace.fluid.contrib.slim.quantization import marks
from headrace.fluid.contrib.slim.quantization.marks import SkipPattern, given_scope, mark_of, operands
from headrace.fluid.contrib.slim.quantization.splicing import Function, splice
from headrace.fluid.executor import Executor
from headrace.fluid.framework import IrGraph, Operator, Program, Variable
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope

_STEP = "@STEP_COUNTER@"


class QuantizationTransformPass:
    """Rounds the data and the weights of convolutions and dense layers. Apply it to the graph for testing too.

    A `preprocess_func` is applied to a variable before it is rounded, and a `quantize_func` does the rounding. Both
    build layers, whose parameters are trained by what `optimizer_func()` gives. `place` and `executor` have no effect.

    Unlike Fluid, layers that share a variable all get the result of a `quantize_func`, and not only one of them.
    What a `weight_preprocess_func` gives is rounded to `weight_bits`, where Fluid takes `activation_bits`.
    """

    _supported_quantizable_op_type: ClassVar[list[str]] = [*CONVOLUTIONS, "mul", "matmul"]

    def __init__(
        self,
        scope: Scope | None = None,
        place: Place | None = None,
        weight_bits: int = 8,
        activation_bits: int = 8,
        activation_quantize_type: str = "abs_max",
        weight_quantize_type: str = "abs_max",
        window_size: int = 10000,
        moving_rate: float = 0.9,
        skip_pattern: SkipPattern = ("skip_quant",),
        quantizable_op_type: Sequence[str] = (*CONVOLUTIONS, "mul"),
        weight_quantize_func: Function | None = None,
        act_quantize_func: Function | None = None,
        weight_preprocess_func: Function | None = None,
        act_preprocess_func: Function | None = None,
        optimizer_func: Callable[[], Any] | None = None,
        executor: Executor | None = None,
    ) -> None:
        require_among("activation_quantize_type", activation_quantize_type, METHODS)
        require_among("weight_quantize_type", weight_quantize_type, (*METHODS, BY_CHANNEL))
        for each in quantizable_op_type:
            require_among("a quantizable_op_type", each, self._supported_quantizable_op_type)
        require_bits(weight_bits, activation_bits)
        self._scope, self._types, self._skip_pattern = scope, quantizable_op_type, skip_pattern
        self._window_size, self._moving_rate, self._optimizer_func = window_size, moving_rate, optimizer_func
        self._for_weights = weight_quantize_type, weight_bits, weight_preprocess_func, weight_quantize_func
        self._for_data = activation_quantize_type, activation_bits, act_preprocess_func, act_quantize_func

    def apply(self, graph: IrGraph) -> IrGraph:
        program = marks.program_of(graph)
        candidates = [op for op in program.global_block().ops if op.type.removesuffix("_grad") in self._types]
        for op in (op for op in candidates if marks.is_in_skipped_scope(op, self._skip_pattern)):
            op._set_attr("skip_quant", True)
        chosen = [op for op in candidates if op.type in self._types and _needs_rounding(op)]

        def keep(name: str, like: Variable, size: int, first: float) -> Variable:
            return keep_in(given_scope(self._scope), program, name, like, size, first)

        counts_steps = not graph.is_test() and "range_abs_max" in (self._for_weights[0], self._for_data[0])
        step = _step_counter(program, given_scope(self._scope)) if counts_steps else None
        rounder = Rounder(keep, keep, graph.is_test(), self._moving_rate, self._window_size, step)
        round_inputs(program, chosen, operands, partial(self._rounded, graph, rounder), self._types)
        for op in chosen:
            op._set_attr(marks.MARK, marks.WITH_WEIGHTS)
        return graph

    def _rounded(self, graph: IrGraph, rounder: Rounder, op: Operator, given: Variable) -> Variable:
        method, bits, preprocess, quantize = self._for_weights if given.persistable else self._for_data
        x, slot = given, next(slot for slot in op.input_names if given.name in op.input(slot))
        for function in filter(None, (preprocess, quantize)):
            out = splice(function, x, op, slot, given_scope(self._scope), graph.is_test(), self._optimizer_func)
            graph.out_node_mapping_table[out.name], x = x.name, out
        if quantize is not None:
            return x
        if method == BY_CHANNEL and op.type not in CONVOLUTIONS:
            method = "abs_max"
        return rounder.round_before(op, x, method, bits, given.name)


def _needs_rounding(op: Operator) -> bool:
    is_skipped = op.has_attr("skip_quant") and op.attr("skip_quant")
    is_done = mark_of(op) in (marks.WITH_WEIGHTS, marks.WITHOUT_WEIGHTS)
    return not is_skipped and not is_done and (op.type in CONVOLUTIONS or marks.has_weights(op))


def _step_counter(program: Program, scope: Scope) -> Variable:
    block = program.global_block()
    if not any(_STEP in op.output_arg_names for op in block.ops):
        step = block.create_var(name=_STEP, shape=[1], dtype="int64", persistable=True)
        keep_in(scope, program, _STEP, step, 1, 0)
        block._prepend_op("increment", {"X": step}, {"Out": step}, {"step": 1.0})
    return block.var(_STEP)


class AddQuantDequantPass:
    """Rounds the inputs of operators that have no weights, by moving averages of their largest magnitudes."""

    _supported_quantizable_op_type: ClassVar[list[str]] = [
        *("argmax", "bilinear_interp", "concat", "elementwise_add", "elementwise_sub", "equal", "gather"),
        *("greater_equal", "greater_than", "leaky_relu", "less_equal", "less_than", "matmul", "mean", "mul"),
        *("nearest_interp", "not_equal", "pool2d", "relu", "relu6", "reshape", "reshape2", "slice", "softmax"),
        *("squeeze", "swish", "tanh", "transpose", "trilinear_interp"),
    ]

    def __init__(
        self,
        scope: Scope | None = None,
        place: Place | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        skip_pattern: SkipPattern = ("skip_quant",),
        quantizable_op_type: Sequence[str] = ("elementwise_add", "pool2d"),
        is_full_quantized: bool = False,
    ) -> None:
        self._types = self._supported_quantizable_op_type if is_full_quantized else quantizable_op_type
        for each in self._types:
            require_among("a quantizable_op_type", each, self._supported_quantizable_op_type)
        require_bits(quant_bits)
        self._scope, self._skip_pattern = given_scope(scope), skip_pattern
        self._moving_rate, self._bits = moving_rate, quant_bits

    def apply(self, graph: IrGraph) -> IrGraph:
        program = marks.program_of(graph)
        block, keep = program.global_block(), partial(keep_in, self._scope, program)
        rounder = Rounder(keep, keep, graph.is_test(), self._moving_rate)

        def rounded(op: Operator, x: Variable) -> Variable:
            out = like(block, x, f"{x.name}.quant_dequant")
            scale = keep(f"{out.name}.scale", x, 1, FIRST_SCALE)
            slots = {"X": x, "InScale": scale}, {"Out": out, "OutScale": scale}, {"bit_length": self._bits}
            rounder.add_averages(x, "quant_dequant.{}", *slots)
            with marks.in_role_of(op):
                block._insert_op(op.idx, "fake_quantize_dequantize_moving_average_abs_max", *slots)
            return out

        chosen = [op for op in block.ops if op.type in self._types and self._suits(op)]
        round_inputs(program, chosen, operands, rounded, self._types)
        for op in chosen:
            op._set_attr(marks.MARK, marks.WITHOUT_WEIGHTS)
            op._set_attr("activation_bits", self._bits)
        return graph

    def _suits(self, op: Operator) -> bool:
        if mark_of(op) in (marks.WITH_WEIGHTS, marks.WITHOUT_WEIGHTS) or marks.has_weights(op):
            return False
        takes_floats = all(marks.holds_floats(op.block._var_recursive(name)) for name in operands(op))
        return takes_floats and not marks.is_in_skipped_scope(op, self._skip_pattern)
