"""PostTrainingQuantization: the passes for training, with scales from calibration."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from headrace.arguments import require_among
from headrace.errors import user_line
from headrace.files import PathName, path_text
from headrace.fluid.contrib.rounding import BY_CHANNEL, CONVOLUTIONS, METHODS, require_bits
from headrace.fluid.contrib.slim.quantization.for_inference import QuantizationFreezePass
from headrace.fluid.contrib.slim.quantization.for_training import AddQuantDequantPass, QuantizationTransformPass
from headrace.fluid.contrib.slim.quantization.marks import MARK, operands, result
from headrace.fluid.contrib.slim.quantization.output_scales import WATCHED_TYPES
from headrace.fluid.executor import Executor
from headrace.fluid.framework import IrGraph, Operator, Program
from headrace.fluid.framework.graph import Graph
from headrace.fluid.io.inference import load_inference_model, save_inference_model
from headrace.fluid.reader import DataLoader
from headrace.fluid.scope import Scope, _fetch_var, global_scope, scope_guard
from headrace.inference import Trained
from headrace.inference.quantizing.calibration import BINS, Batch, Calibration, Extent, Histogram
from headrace.inference.quantizing.thresholds import divergence

_WITH_WEIGHTS = QuantizationTransformPass._supported_quantizable_op_type
_WITHOUT_WEIGHTS = AddQuantDequantPass._supported_quantizable_op_type
_ALL_TYPES = sorted({*_WITH_WEIGHTS, *_WITHOUT_WEIGHTS})

Reader = Callable[[], Iterable[Any]]


class PostTrainingQuantization:
    """Freezes a saved float model, with scales from what its activations are on some data.

    With the `algo` min_max it stays in float, and its operators get those extremes as attributes.

    Unlike Fluid, it keeps the batches and runs them twice, instead of keeping every activation. So `is_use_cache_file`
    and `cache_dir` have no effect. The model is loaded into `scope` whether or not that is the global one.
    """

    def __init__(
        self,
        executor: Executor | None = None,
        scope: Scope | None = None,
        model_dir: PathName | None = None,
        model_filename: PathName | None = None,
        params_filename: PathName | None = None,
        batch_generator: Reader | None = None,
        sample_generator: Reader | None = None,
        batch_size: int = 10,
        batch_nums: int | None = None,
        algo: str = "KL",
        quantizable_op_type: Sequence[str] = (*CONVOLUTIONS, "mul"),
        is_full_quantize: bool = False,
        activation_bits: int = 8,
        weight_bits: int = 8,
        activation_quantize_type: str = "range_abs_max",
        weight_quantize_type: str = BY_CHANNEL,
        is_use_cache_file: bool = False,
        cache_dir: PathName = "./temp_post_training",
    ) -> None:
        if executor is None or model_dir is None or (reader := sample_generator or batch_generator) is None:
            raise user_line().error("give an executor, a model_dir, and a sample_generator or a batch_generator")
        self._types = _ALL_TYPES if is_full_quantize else quantizable_op_type
        for each in self._types:
            require_among("a quantizable_op_type", each, _ALL_TYPES)
        require_among("algo", algo, ("KL", "abs_max", "min_max"))
        require_among("activation_quantize_type", activation_quantize_type, METHODS)
        require_among("weight_quantize_type", weight_quantize_type, ("abs_max", BY_CHANNEL))
        require_bits(weight_bits, activation_bits)
        self._executor, self._scope = executor, global_scope() if scope is None else scope
        self._folder, self._files, self._algo = model_dir, (model_filename, params_filename), algo
        self._reader, self._batch_nums = reader, batch_nums or None
        self._batch_size = None if sample_generator is None else batch_size
        self._bits = weight_bits, activation_bits
        self._data_method, self._weight_method = activation_quantize_type, weight_quantize_type
        self._program: Program | None = None

    def quantize(self) -> Program:
        program: Program
        with scope_guard(self._scope):
            program, self._feed_list, self._fetch_list = load_inference_model(
                self._folder, self._executor, *self._files
            )
        block, ops = program.global_block(), self._watched(program)
        names = [name for op in ops if op.type in self._types for name in operands(op)]
        names = [name for name in names if not block.var(name).persistable] + [result(op).name for op in ops]
        trained = Trained(program._desc, self._scope, path_text(self._folder))
        calibration = Calibration(trained, list(dict.fromkeys(names)), self._batches(program))

        if self._algo == "min_max":
            for op in ops:
                self._note_extremes(op, calibration.extents)
        else:
            if self._algo == "KL":
                limits = {name: _least_divergence(each) for name, each in calibration.histograms().items()}
            else:
                limits = {name: each.magnitude for name, each in calibration.extents.items()}
            program = self._frozen(program, limits)
            for op in self._watched(program):
                op._set_attr("out_threshold", limits[result(op).name])
        for op in (op for op in self._watched(program) if op.type in self._types):
            op._set_attr(MARK, f"post_{self._algo.lower()}")
        self._program = program
        return self._program

    def save_quantized_model(
        self, save_model_path: PathName, model_filename: PathName | None = None, params_filename: PathName | None = None
    ) -> None:
        if self._program is None:
            raise user_line().error("there is no quantized model to save", "call quantize first")
        with scope_guard(self._scope):
            ports, files = (self._feed_list, self._fetch_list), (model_filename, params_filename)
            save_inference_model(save_model_path, *ports, self._executor, self._program, *files)

    def _watched(self, program: Program) -> list[Operator]:
        return [op for op in program.global_block().ops if op.type in (*self._types, *WATCHED_TYPES)]

    def _batches(self, program: Program) -> Iterator[Batch]:
        loader = DataLoader.from_generator([program.global_block().var(name) for name in self._feed_list], capacity=2)
        if self._batch_size is None:
            loader.set_batch_generator(self._reader, self._executor.place)
        else:
            loader.set_sample_generator(self._reader, self._batch_size, places=self._executor.place)
        return (batch for [batch] in islice(loader(), self._batch_nums))

    def _frozen(self, program: Program, limits: dict[str, float]) -> Program:
        graph, setting = IrGraph(Graph(program.desc), for_test=True), (self._scope, self._executor.place)
        products, others = (
            [each for each in self._types if each in kind] for kind in (_WITH_WEIGHTS, _WITHOUT_WEIGHTS)
        )
        methods = self._data_method, self._weight_method
        QuantizationTransformPass(*setting, *self._bits, *methods, quantizable_op_type=products).apply(graph)
        AddQuantDequantPass(*setting, quantizable_op_type=others).apply(graph)
        for name, limit in limits.items():
            for scale in filter(None, map(self._scope.find, (f"{name}.scale", f"{name}.quant_dequant.scale"))):
                scale.assign(np.array([limit], np.float32))
        return QuantizationFreezePass(*setting, *self._bits, self._weight_method).apply(graph).to_program()

    def _note_extremes(self, op: Operator, extents: dict[str, Extent]) -> None:
        op._set_attr("out_min", extents[result(op).name].least)
        op._set_attr("out_max", extents[result(op).name].most)
        for name in operands(op) if op.type in self._types else ():
            if name in extents:
                least, most, _ = extents[name]
            else:
                rows = (weights := _fetch_var(name, self._scope)).reshape(len(weights), -1)
                least, most = rows.min(1).tolist(), rows.max(1).tolist()
            op._set_attr(f"{name}.min", least)
            op._set_attr(f"{name}.max", most)


def _least_divergence(histogram: Histogram) -> float:
    """Fluid's threshold. It tries the top 30% of the range, with 255 levels. The last takes any spare bins."""
    counts, edges, _ = histogram
    lowest = int(0.7 * (BINS - 1))
    if not (candidates := [kept for kept in range(lowest, BINS) if counts[kept - 1]]):
        best = int(np.flatnonzero(counts[: lowest + 1]).max(initial=0))
    else:
        best = min(candidates, key=lambda kept: divergence(counts, kept, np.arange(255) * (kept // 255)))
    return float((best + 0.5) * (edges[1] - edges[0]))
