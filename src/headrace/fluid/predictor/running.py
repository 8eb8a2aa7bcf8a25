"""A loaded model, with a scope of its own."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

from headrace.errors import user_line
from headrace.execution import Step
from headrace.fluid.framework import Program
from headrace.fluid.io.inference import MODEL_FILE, inputs_and_outputs
from headrace.fluid.io.variables import get_program_persistable_vars, store
from headrace.fluid.predictor.config import AnalysisConfig
from headrace.fluid.predictor.tensors import PaddleTensor, ZeroCopyTensor
from headrace.fluid.scope import Scope
from headrace.program import folders


class AnalysisPredictor:
    """Any number of threads may call `run` at once. For `zero_copy_run`, each needs its own clone."""

    def __init__(self, config: AnalysisConfig, /) -> None:
        if not isinstance(config, AnalysisConfig):
            raise TypeError(f"a predictor takes an AnalysisConfig, got {type(config).__name__}")
        path, combined = _files(config)
        desc = folders.read_program(path)
        self._inputs, self._outputs = inputs_and_outputs(desc, str(path))
        self._declared = desc.blocks[0].vars
        for name in self._inputs:
            self._declared[name].need_check_feed = False  # as in Fluid, where only an Executor checks
        self._scope = Scope()
        if saved := {var.name: var._desc for var in get_program_persistable_vars(Program._construct_from_desc(desc))}:
            store(folders.read_variables(path.parent, saved, combined), self._scope)
        self._step = Step(desc, self._inputs, self._outputs)
        self._by_name = config.specify_input_name()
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
        results = self._step.run(self._scope, list(map(PaddleTensor._as_feed, inputs, self._inputs)))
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
        return self._scope

    def clone(self) -> AnalysisPredictor:
        """Another predictor, which shares this one's parameters and compiled code."""
        clone = copy.copy(self)
        clone._make_handles()
        return clone


def _files(config: AnalysisConfig) -> tuple[Path, Path | None]:
    """The program's file, and the parameters' unless each has its own beside the program's."""
    if config.model_dir():
        path = Path(config.model_dir(), MODEL_FILE)
    elif config.prog_file():
        path = Path(config.prog_file())
    else:
        raise user_line().error("the AnalysisConfig names no model", "give it a folder, or call its set_model")
    return path, Path(config.params_file()).absolute() if config.params_file() else None


def _handle(handles: Mapping[str, ZeroCopyTensor], name: str, role: str) -> ZeroCopyTensor:
    if name not in handles:
        raise user_line().error(f"the model has no {role} {name}: its {role}s are {list(handles)}")
    return handles[name]


def create_paddle_predictor(config: AnalysisConfig, /) -> AnalysisPredictor:
    """Load the model that `config` names. The global scope and the default programs are left alone."""
    return AnalysisPredictor(config)
