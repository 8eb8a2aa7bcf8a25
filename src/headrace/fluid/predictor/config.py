"""Which model a predictor loads, and how it takes its inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from typing import Any

from headrace.errors import ProgramError, user_line
from headrace.execution.devices import Choice
from headrace.files import path_text
from headrace.fluid.io.variables import PathName
from headrace.fluid.missing import with_refused_members
from headrace.fluid.places import CUDAPlace, device_of
from headrace.fluid.predictor.native import NativeConfig
from headrace.fluid.predictor.passes import MkldnnQuantizerConfig, PaddlePassBuilder
from headrace.inference.engines import Engine, find_engine
from headrace.notices import warn

Shapes = Mapping[str, Sequence[int]] | None


@with_refused_members("paddle.fluid.core.AnalysisConfig")
class AnalysisConfig:
    """Takes a model's folder, its program's and its parameters' files, or another config to copy.

    The settings that tune Fluid's own engine are remembered, and have no effect.
    """

    class Precision(Enum):
        Float32 = 0
        Int8 = 1
        Half = 2

    Float32, Int8, Half = Precision

    def __init__(self, model: AnalysisConfig | PathName | None = None, params_file: PathName | None = None, /) -> None:
        self._model_dir = self._prog_file = self._params_file = ""
        self._by_name = self._quiet = self._mkldnn = self._onnxruntime = False
        self._tensorrt: dict[str, Any] | None = None
        self._ir_optim = self._feed_fetch_ops = True
        self._gpu, self._pool_size = 0, 100
        self._device: Choice | None = None
        self._threads: int | None = None
        self._buffers: tuple[bytes, bytes] | None = None
        self._passes = PaddlePassBuilder()
        self._quantizer: MkldnnQuantizerConfig | None = None
        if isinstance(model, AnalysisConfig):
            vars(self).update(deepcopy(vars(model)))
        elif model is not None:
            self.set_model(model, params_file)

    def set_model(self, model: PathName, params_file: PathName | None = None, /) -> None:
        """A folder with `__model__` and a file for each parameter; or the program's file and the parameters'."""
        self._buffers = None
        if params_file is None:
            self._model_dir, self._prog_file, self._params_file = path_text(model), "", ""
        else:
            self._model_dir, self._prog_file, self._params_file = "", path_text(model), path_text(params_file)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int, /) -> None:
        """The contents of the program's file and of the combined parameters', with their lengths."""
        self._buffers = bytes(program[:program_size]), bytes(params[:params_size])

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def to_native_config(self) -> NativeConfig:
        native = NativeConfig()
        native.model_dir, native.prog_file, native.param_file = self._model_dir, self._prog_file, self._params_file
        native.specify_input_name, native.device, native._threads = self._by_name, self._gpu, self._threads
        native.use_gpu = self.use_gpu()
        return native

    def set_prog_file(self, path: PathName, /) -> None:
        self._prog_file = path_text(path)

    def set_params_file(self, path: PathName, /) -> None:
        self._params_file = path_text(path)

    def model_dir(self) -> str:
        return self._model_dir

    def prog_file(self) -> str:
        return self._prog_file

    def params_file(self) -> str:
        return self._params_file

    def switch_specify_input_names(self, x: bool = True) -> None:
        """Have `run` match its tensors to the model's inputs by name, and not by position."""
        self._by_name = bool(x)

    def specify_input_name(self) -> bool:
        return self._by_name

    def enable_use_gpu(self, memory_pool_init_size_mb: int, device_id: int = 0) -> None:
        """Run where that CUDAPlace would. The pool's size has no effect."""
        self._gpu, self._pool_size = device_id, memory_pool_init_size_mb
        self._device = device_of(CUDAPlace(device_id))

    def gpu_device_id(self) -> int:
        return self._gpu

    def memory_pool_init_size_mb(self) -> int:
        return self._pool_size

    def fraction_of_gpu_memory_for_pool(self) -> float:
        return 0.0

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 20,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: Precision = Precision.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
    ) -> None:
        """Choose the engine `tensorrt`. Without its provider this does nothing, as in Fluid with no GPU.

        Unlike Fluid, any batch may be fed, nothing is cached on disk, and Int8 calibrates nothing: it needs a model
        that is quantized already.
        """
        precision = {"Float32": "float32", "Half": "float16", "Int8": "int8"}[self.Precision(precision_mode).name]
        settings = {"precision": precision, "min_subgraph_size": min_subgraph_size, "workspace_size": workspace_size}
        with suppress(ImportError, ProgramError):
            find_engine("tensorrt")(**settings)
            self._tensorrt = settings

    def enable_onnxruntime(self) -> None:
        """Choose the engine `onnxruntime`, unless TensorRT is enabled. It comes from Paddle 2."""
        self._onnxruntime = True

    def disable_onnxruntime(self) -> None:
        self._onnxruntime = False

    def onnxruntime_enabled(self) -> bool:
        return self._onnxruntime

    def enable_ort_optimization(self) -> None:
        """Does nothing: ONNX Runtime always optimizes its parts."""

    def _engine(self) -> str | Engine | None:
        if self._tensorrt is not None:
            return find_engine("tensorrt")(**self._tensorrt, device_id=self._gpu)
        return "onnxruntime" if self._onnxruntime else None

    def set_trt_dynamic_shape_info(
        self,
        min_input_shape: Shapes = None,
        max_input_shape: Shapes = None,
        optim_input_shape: Shapes = None,
        disable_trt_plugin_fp16: bool = False,
    ) -> None:
        """Does nothing: any size may be fed."""

    def tensorrt_engine_enabled(self) -> bool:
        return self._tensorrt is not None

    def lite_engine_enabled(self) -> bool:
        return False

    def enable_profile(self) -> None:
        """Only warns.

        Unlike Fluid, it prints no table at exit: a profile covers the whole process, so `headrace run --profile` does.
        """
        warn("enable_profile has no effect: use `headrace run --profile` or fluid.profiler", RuntimeWarning)

    def pass_builder(self) -> PaddlePassBuilder:
        return self._passes

    def delete_pass(self, name: str, /) -> None:
        self._passes.delete_pass(name)

    def enable_quantizer(self) -> None:
        """Have the predictor run in int8, calibrated on the data that `quantizer_config()` is given."""
        self._quantizer = self._quantizer or MkldnnQuantizerConfig()

    def quantizer_config(self) -> MkldnnQuantizerConfig:
        if self._quantizer is None:
            raise user_line().error("the quantizer is not enabled", "call enable_quantizer first")
        return self._quantizer

    def switch_ir_debug(self, x: int = True) -> None:
        """Does nothing: Fluid's passes are not run."""

    def set_optim_cache_dir(self, path: PathName, /) -> None:
        """Does nothing: compiled code goes to HEADRACE_CACHE_DIR."""

    def set_mkldnn_cache_capacity(self, capacity: int = 0) -> None:
        """Does nothing: headrace generates its own kernels."""

    def set_mkldnn_op(self, op_types: Collection[str], /) -> None:
        """Does nothing: headrace generates its own kernels."""

    def disable_gpu(self) -> None:
        self._device = None

    def use_gpu(self) -> bool:
        return self._device is not None

    def enable_memory_optim(self) -> None:
        """Does nothing: memory is always reused."""

    def disable_glog_info(self) -> None:
        self._quiet = True

    def glog_info_disabled(self) -> bool:
        return self._quiet

    def enable_mkldnn(self) -> None:
        self._mkldnn = True

    def mkldnn_enabled(self) -> bool:
        return self._mkldnn

    def switch_ir_optim(self, x: int = True) -> None:
        self._ir_optim = bool(x)

    def ir_optim(self) -> bool:
        return self._ir_optim

    def switch_use_feed_fetch_ops(self, x: int = True) -> None:
        self._feed_fetch_ops = bool(x)

    def use_feed_fetch_ops_enabled(self) -> bool:
        return self._feed_fetch_ops

    def set_cpu_math_library_num_threads(self, count: int, /) -> None:
        """Unlike Fluid, a predictor for which this is not called uses every core, and not one."""
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or 1
