"""ONNX Runtime as an engine, on the CPU or through its TensorRT provider."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from headrace.arguments import require_among
from headrace.errors import ProgramError, user_line
from headrace.extras import library
from headrace.inference import Trained
from headrace.inference.engines import Operation
from headrace.inference.tracing import Traced, declared_layouts, holds, trace_declared, trace_for
from headrace.onnx.writing import OnnxModel, is_fast
from headrace.onnx.writing.exporting import exported
from headrace.onnx.writing.forms import use_form
from headrace.onnx.writing.translator import Options
from headrace.runtime.scope import Array
from headrace.sizes import Size, Symbol

_CPU, _CUDA, _TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
_PRECISIONS = ("float32", "float16", "int8")
_MOST_SESSIONS = 8
_ONLY_FATAL = 4


class OnnxRuntime:
    name = "onnxruntime"
    options = Options(checks=True)

    def __init__(self) -> None:
        library("onnx", "onnxruntime")
        self._runtime = library("onnxruntime", "onnxruntime")
        self._providers: list[tuple[str, dict[str, Any]]] = [(_CPU, {})]

    def supports(self, operation: Operation) -> bool:
        return all(map(is_fast, operation.primitives))

    def build(self, part: Trained, threads: int) -> "_Sessions":
        return _Sessions(self, part, threads)

    def session(self, model: OnnxModel, threads: int) -> Any:
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.log_severity_level = _ONLY_FATAL  # errors are raised too
        options.add_session_config_entry("session.force_spinning_stop", "1")  # our own threads may be next
        options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")  # data stay float32
        if not model.needs_data_file:
            return self._runtime.InferenceSession(model.serialized(), options, providers=self._providers)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            model.save(path := Path(folder, "part.onnx"))
            return self._runtime.InferenceSession(str(path), options, providers=self._providers)


class TensorRT(OnnxRuntime):
    """It has never run on a GPU: its tests have a stand-in for the provider."""

    name = "tensorrt"
    options = Options(checks=True, signed_weights=True)

    def __init__(
        self, precision: str = "float32", min_subgraph_size: int = 3, workspace_size: int = 1 << 30, device_id: int = 0
    ) -> None:
        super().__init__()
        available = self._runtime.get_available_providers()
        if _TENSORRT not in available:
            message = f"the engine tensorrt needs ONNX Runtime's {_TENSORRT}, and this build has only {available}"
            raise user_line().error(message, "install onnxruntime-gpu in the place of onnxruntime, and TensorRT")
        require_among("the precision", precision, _PRECISIONS)
        settings = {
            "device_id": device_id,
            "trt_fp16_enable": precision == "float16",
            "trt_int8_enable": precision == "int8",
            "trt_min_subgraph_size": min_subgraph_size,
            "trt_max_workspace_size": workspace_size,
        }
        wanted = [(_TENSORRT, settings), (_CUDA, {"device_id": device_id}), (_CPU, {})]
        self._providers = [each for each in wanted if each[0] in available]

    def session(self, model: OnnxModel, threads: int) -> Any:
        if _TENSORRT not in (session := super().session(model, threads)).get_providers():
            hint = "check that there is a GPU, and that the libraries of CUDA and TensorRT are on the path"
            raise user_line().error(f"ONNX Runtime could not start its {_TENSORRT}", hint)
        return session


class _Variant(NamedTuple):
    session: Any
    guards: list[Size]


class _Sessions:
    """One is nearly always enough. Another is made for sizes at which some operator works otherwise."""

    def __init__(self, engine: OnnxRuntime, part: Trained, threads: int) -> None:
        self._engine, self._part, self._threads = engine, part, threads
        self._names, self._layouts = part.input_names, declared_layouts(part.inputs)[0]
        self._variants: list[_Variant] = []
        self._latest: tuple[list[tuple[int, ...]], Any] | None = None
        self._building, traced = threading.Lock(), None
        with suppress(ProgramError):  # then it waits for real sizes
            traced = trace_declared(part, use_form)
        if traced is not None:
            self._add(traced)

    def __call__(self, arrays: list[Array]) -> Sequence[Array]:
        shapes, latest = [array.shape for array in arrays], self._latest
        if latest is None or latest[0] != shapes:
            latest = self._latest = shapes, self._find(shapes)
        results: Sequence[Array] = latest[1].run(None, dict(zip(self._names, arrays)))
        return results

    def _find(self, shapes: list[tuple[int, ...]]) -> Any:
        pairs = (pair for each, shape in zip(self._layouts, shapes) for pair in zip(each.shape, shape, strict=True))
        sizes = {size: given for size, given in pairs if isinstance(size, Symbol)}
        with self._building:
            for variant in self._variants:
                if holds(variant.guards, sizes):
                    return variant.session
            return self._add(trace_for(self._part, self._layouts, sizes, use_form))

    def _add(self, traced: Traced) -> Any:
        session = self._engine.session(exported(traced, self._engine.options), self._threads)
        self._variants = [_Variant(session, traced.guards), *self._variants[: _MOST_SESSIONS - 1]]
        return session
