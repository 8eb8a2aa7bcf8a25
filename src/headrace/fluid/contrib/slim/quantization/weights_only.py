"""WeightQuantization, which makes a model's files smaller for Paddle Lite."""

from collections.abc import Sequence

import numpy as np

from headrace.arguments import require_among
from headrace.files import PathName, as_path
from headrace.fluid.contrib.rounding import BY_CHANNEL, CONVOLUTIONS, ops_of
from headrace.fluid.contrib.slim.quantization.marks import MARK
from headrace.fluid.executor import Executor
from headrace.fluid.io.inference import load_inference_model, save_inference_model
from headrace.fluid.scope import Scope, _fetch_var, scope_guard
from headrace.inference.quantizing.codes import weight_scales
from headrace.ops.quantization import largest_code
from headrace.runtime.scope import Array

_BINS = 5000


class WeightQuantization:
    """Stores the weights of a saved model as integers, with their scales in attributes. It needs no data.

    Unlike Fluid, it declares the integers' true type, rounds shared weights once, and leaves the global scope alone.
    """

    def __init__(
        self, model_dir: PathName, model_filename: PathName | None = None, params_filename: PathName | None = None
    ) -> None:
        self._folder, self._files = model_dir, (model_filename, params_filename)

    def quantize_weight_to_int(
        self,
        save_model_dir: PathName,
        save_model_filename: PathName | None = None,
        save_params_filename: PathName | None = None,
        quantizable_op_type: Sequence[str] = ("conv2d", "mul"),
        weight_bits: int = 8,
        weight_quantize_type: str = BY_CHANNEL,
        generate_test_model: bool = False,
        threshold_rate: float = 0.0,
    ) -> None:
        """Writes `quantized_model`, which only Paddle Lite runs, and if asked `test_model`, with the same in floats.

        With abs_max, `threshold_rate` is the share of weights to clip.
        """
        for each in quantizable_op_type:
            require_among("a quantizable_op_type", each, (*CONVOLUTIONS, "mul"))
        require_among("weight_bits", weight_bits, (8, 16))
        require_among("weight_quantize_type", weight_quantize_type, (BY_CHANNEL, "abs_max"))
        with scope_guard(scope := Scope()):
            program, feeds, fetches = load_inference_model(self._folder, executor := Executor(), *self._files)
            rounded: dict[str, tuple[Array, Array]] = {}
            for op in ops_of(program, *quantizable_op_type):
                for name in (name for name in op.input_arg_names if op.block._var_recursive(name).persistable):
                    if name not in rounded:
                        axis = None if weight_quantize_type == "abs_max" else -1 if op.type == "mul" else 0
                        rounded[name] = _codes_and_steps(_fetch_var(name), axis, weight_bits, threshold_rate)
                    op._set_attr(MARK, f"post_weight_{weight_quantize_type}")
                    op._set_attr("quantize_weight_bits", weight_bits)
                    op._set_attr(f"{name}_quant_scale", rounded[name][1].ravel().tolist())

            for folder in ["quantized_model"] + ["test_model"] * generate_test_model:
                for name, (codes, steps) in rounded.items():
                    values = codes * steps if folder == "test_model" else codes.astype(f"int{weight_bits}")
                    scope.declare(name).assign(values)
                    program.global_block().var(name).desc.set_dtype(values.dtype)
                files = save_model_filename, save_params_filename
                save_inference_model(as_path(save_model_dir) / folder, feeds, fetches, executor, program, *files)


def _codes_and_steps(weights: Array, axis: int | None, bits: int, share_clipped: float) -> tuple[Array, Array]:
    scales = weight_scales(weights, axis)
    if axis is None and share_clipped:
        counts, edges = np.histogram(np.abs(weights), _BINS, (0, scales.item()))
        kept = int(np.searchsorted(np.cumsum(counts / weights.size), 1 - share_clipped)) + 1
        scales = np.full_like(scales, edges[min(kept, _BINS)])
    steps = scales / largest_code(bits)
    return np.round(weights.clip(-scales, scales) / steps), steps
