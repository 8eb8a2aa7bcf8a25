"""The passes that turn a graph with fake quantization into one to deploy."""

from collections.abc import Sequence

from headrace.arguments import require_among
from headrace.fluid.contrib.freezing import freeze, store_as_int8
from headrace.fluid.contrib.rounding import BY_CHANNEL, METHODS, ops_of, require_bits
from headrace.fluid.contrib.slim.quantization.marks import WITH_WEIGHTS, given_scope, mark_of, program_of
from headrace.fluid.framework import IrGraph, Operator, Program
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope

_MOBILE_NAMES = {
    **{f"fake_quantize_{method}": "quantize" for method in METHODS},
    "fake_channel_wise_quantize_abs_max": "quantize",
    "fake_dequantize_max_abs": "dequantize",
    "fake_channel_wise_dequantize_max_abs": "dequantize",
}


def _products(program: Program) -> list[Operator]:
    return [op for op in program.global_block().ops if mark_of(op) == WITH_WEIGHTS]


class QuantizationFreezePass:
    """The weights in `scope` become their codes, and each product of codes is scaled afterwards.

    As in Fluid, `quantizable_op_type` has no effect: it freezes what QuantizationTransformPass has rounded.

    Unlike Fluid, it clips a weight that exceeds its scale, as training did, and a filter of zeros gives no NaN. The
    codes are those of what a `weight_preprocess_func` gives.
    """

    def __init__(
        self,
        scope: Scope,
        place: Place,
        weight_bits: int = 8,
        activation_bits: int = 8,
        weight_quantize_type: str = "abs_max",
        quantizable_op_type: Sequence[str] | None = None,
    ) -> None:
        require_among("weight_quantize_type", weight_quantize_type, (*METHODS, BY_CHANNEL))
        require_bits(weight_bits, activation_bits)
        self._scope, self._settings = given_scope(scope), (weight_quantize_type, weight_bits, activation_bits)

    def apply(self, graph: IrGraph) -> IrGraph:
        program = program_of(graph)
        freeze(program, _products(program), self._scope, *self._settings)
        return graph


class ConvertToInt8Pass:
    """Gives a frozen graph int8 copies of its weights, to be saved. An Executor cannot then run it.

    As in Fluid, `quantizable_op_type` has no effect.
    """

    def __init__(self, scope: Scope, place: Place, quantizable_op_type: Sequence[str] | None = None) -> None:
        self._scope = given_scope(scope)

    def apply(self, graph: IrGraph) -> IrGraph:
        program = program_of(graph)
        store_as_int8(program, _products(program), self._scope)
        return graph


class TransformForMobilePass:
    """Renames the operators of fake quantization for Paddle-Mobile, the only engine that can then run the model."""

    def apply(self, graph: IrGraph) -> IrGraph:
        for op in ops_of(program_of(graph), *_MOBILE_NAMES):
            op.desc.set_type(_MOBILE_NAMES[op.type])
        return graph
