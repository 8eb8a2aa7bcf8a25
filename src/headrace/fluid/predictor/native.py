"""The predictor that came before AnalysisConfig. Here it is the same one, under a plainer description."""

from enum import Enum


class PaddlePlace(Enum):
    UNK = -1
    CPU = 0
    GPU = 1


class NativeConfig:
    """Set `model_dir`, or `prog_file` and `param_file`. `fraction_of_gpu_memory` has no effect."""

    model_dir = prog_file = param_file = ""
    use_gpu = specify_input_name = False
    device = 0
    fraction_of_gpu_memory = -1.0
    _threads: int | None = None

    def set_cpu_math_library_num_threads(self, count: int, /) -> None:
        self._threads = count

    def cpu_math_library_num_threads(self) -> int:
        return self._threads or 1
