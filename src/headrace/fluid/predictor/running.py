"""A loaded model, with a scope of its own."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from headrace.errors import user_line
from headrace.execution.devices import run_on
from headrace.files import PathName, as_path
from headrace.fluid.framework import Program
from headrace.fluid.framework.views import ProgramView
from headrace.fluid.io.inference import MODEL_FILE
from headrace.fluid.io.variables import write_variables
from headrace.fluid.missing import with_refused_members
from headrace.fluid.predictor.config import AnalysisConfig
from headrace.fluid.predictor.native import NativeConfig
from headrace.fluid.predictor.reading import read_buffers, read_files, saved_variables
from headrace.fluid.predictor.tensors import PaddleTensor, ZeroCopyTensor
from headrace.fluid.scope import Scope, scope_guard
from headrace.inference.engines import runnable
from headrace.inference.model import checked_threads
from headrace.program import wire


@with_refused_members("paddle.fluid.core.AnalysisPredictor")
class AnalysisPredictor:
    """Any number of threads may call `run` at once. For `zero_copy_run`, each needs its own clone.

    Unlike Fluid, `run` raises an error if it is given the wrong number of tensors, since it could not match them to the
    inputs.
    """

    def __init__(self, config: AnalysisConfig | NativeConfig, /) -> None:
        if isinstance(config, NativeConfig):
            config = _as_analysis_config(config)
        if not isinstance(config, AnalysisConfig):
            raise TypeError(f"a predictor takes an AnalysisConfig, got {type(config).__name__}")
        buffers = config._buffers
        trained = read_files(*_files(config)) if buffers is None else read_buffers(*buffers)
        self._scope, self._is_quantized = cast(Scope, trained.scope), config._quantizer is not None
        if config._quantizer is not None:
            trained = config._quantizer._applied_to(trained)
            self._scope.tensors = trained.scope.tensors
        self._desc = trained.program
        self._inputs, self._outputs = ([port.name for port in ports] for ports in (trained.inputs, trained.outputs))
        self._scope.is_frozen = True
        self._declared = self._desc.blocks[0].vars
        self._step = runnable(trained, config._engine(), checked_threads(config._threads))
        self._by_name, self._device = config.specify_input_name(), config._device
        self._make_handles()

    def _make_handles(self) -> None:
        self._input_handles = {name: ZeroCopyTensor(name) for name in self._inputs}
        self._output_handles = {name: ZeroCopyTensor(name) for name in self._outputs}

    def run(self, inputs: Sequence[PaddleTensor], /) -> list[PaddleTensor]:
        """The model's outputs, given a tensor for each of its inputs."""
        if len(inputs) != len(self._inputs):
            raise user_line().error(f"the model has the inputs {self._inputs}, but got {len(inputs)} tensors")
        for tensor in inputs:
            if not isinstance(tensor, PaddleTensor):
                raise TypeError(f"run takes a list of PaddleTensors, got a {type(tensor).__name__} in it")
        if self._by_name:
            named = {tensor.name: tensor for tensor in inputs}
            if named.keys() != set(self._inputs):
                raise user_line().error(f"the model has the inputs {self._inputs}, but got {list(named)}")
            inputs = [named[name] for name in self._inputs]
        return self._predict(inputs)

    def _predict(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        feeds = list(map(PaddleTensor._as_feed, inputs, self._inputs))
        results = run_on(self._device, self._step.run, self._scope, feeds)
        return list(map(PaddleTensor._from_result, self._outputs, results))

    def zero_copy_run(self) -> bool:
        """Run on what the input tensors hold, and fill the output tensors."""
        for output in self._predict([self._input_handles[name]._filled() for name in self._inputs]):
            self._output_handles[output.name]._tensor = output
        return True

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        """Each input's shape as it is declared."""
        return {name: list(self._declared[name].shape) for name in self._inputs}

    def get_input_tensor(self, name: str, /) -> ZeroCopyTensor:
        return _handle(self._input_handles, name, "input")

    def get_output_tensor(self, name: str, /) -> ZeroCopyTensor:
        return _handle(self._output_handles, name, "output")

    def scope(self) -> Scope:
        self._scope.is_frozen = False
        return self._scope

    def program(self) -> ProgramView:
        """A copy of the model's description."""
        return Program._construct_from_desc(self._desc.copy()).desc

    def get_serialized_program(self) -> bytes:
        return wire.serialize(self._desc)

    def SaveOptimModel(self, dir: PathName) -> None:
        """Write the model as the files `model` and `params`.

        Unlike Fluid, no operators are fused in them.
        """
        variables = list(saved_variables(self._desc).values())
        with scope_guard(self._scope):
            write_variables(
                folder := as_path(dir), variables, "params", {folder / "model": self._desc}, has_counts=False
            )

    def mkldnn_quantize(self) -> bool:
        """Whether it was quantized, which `enable_quantizer` has done as it is made."""
        return self._is_quantized

    def prepare_argument(self) -> None:
        """Does nothing: a predictor is ready once it is made."""

    optimize_inference_program = prepare_feed_fetch = prepare_argument

    def create_feed_fetch_var(self, scope: Scope, /) -> None:
        """Does nothing: no variable holds the inputs or outputs."""

    def clone(self) -> AnalysisPredictor:
        """Another predictor, which shares this one's parameters and compiled code."""
        clone = copy.copy(self)
        clone._make_handles()
        return clone


NativePaddlePredictor = PaddlePredictor = AnalysisPredictor


def _as_analysis_config(native: NativeConfig) -> AnalysisConfig:
    config = AnalysisConfig(native.model_dir)
    config.set_prog_file(native.prog_file)
    config.set_params_file(native.param_file)
    config.switch_specify_input_names(native.specify_input_name)
    config._threads = native._threads
    if native.use_gpu:
        config.enable_use_gpu(0, native.device)
    return config


def _files(config: AnalysisConfig) -> tuple[Path, Path | None]:
    """The program's file, and the parameters' unless each has its own beside the program's."""
    if config.model_dir():
        path = as_path(config.model_dir()) / MODEL_FILE
    elif config.prog_file():
        path = as_path(config.prog_file())
    else:
        raise user_line().error("the AnalysisConfig names no model", "give it a folder, or call its set_model")
    return path, as_path(config.params_file()).absolute() if config.params_file() else None


def _handle(handles: Mapping[str, ZeroCopyTensor], name: str, role: str) -> ZeroCopyTensor:
    if name not in handles:
        raise user_line().error(f"the model has no {role} {name}: its {role}s are {list(handles)}")
    return handles[name]


def create_paddle_predictor(config: AnalysisConfig | NativeConfig, /) -> AnalysisPredictor:
    """Load the model that `config` names. The global scope and the default programs are left alone."""
    return AnalysisPredictor(config)
