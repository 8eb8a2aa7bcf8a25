"""Which model a predictor loads, and how it takes its inputs."""

from __future__ import annotations

import os

from headrace.fluid.io.variables import PathName
from headrace.fluid.places import CUDAPlace


class AnalysisConfig:
    """Takes a model's folder, its program's and its parameters' files, or another config to copy.

    The settings that tune Fluid's own engine are remembered, and have no effect.
    """

    def __init__(self, model: AnalysisConfig | PathName | None = None, params_file: PathName | None = None, /) -> None:
        self._model_dir = self._prog_file = self._params_file = ""
        self._by_name = self._quiet = self._mkldnn = False
        self._ir_optim = self._feed_fetch_ops = True
        self._threads = 1
        if isinstance(model, AnalysisConfig):
            vars(self).update(vars(model))
        elif model is not None:
            self.set_model(model, params_file)

    def set_model(self, model: PathName, params_file: PathName | None = None, /) -> None:
        """A folder with `__model__` and a file for each parameter; or the program's file and the parameters'."""
        if params_file is None:
            self._model_dir, self._prog_file, self._params_file = os.fsdecode(model), "", ""
        else:
            self._model_dir, self._prog_file, self._params_file = "", os.fsdecode(model), os.fsdecode(params_file)

    def set_prog_file(self, path: PathName, /) -> None:
        self._prog_file = os.fsdecode(path)

    def set_params_file(self, path: PathName, /) -> None:
        self._params_file = os.fsdecode(path)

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
        """Like a CUDAPlace, this warns once, and the model runs on the CPU."""
        CUDAPlace(device_id)

    def disable_gpu(self) -> None:
        """Does nothing: no GPU is in use."""

    def use_gpu(self) -> bool:
        return False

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
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        return self._threads
