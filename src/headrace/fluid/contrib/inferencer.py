"""Predicting with what a Trainer saved."""

from collections.abc import Callable, Mapping
from typing import Any

from headrace.fluid import unique_name
from headrace.fluid.compiler import CompiledProgram
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, program_guard
from headrace.fluid.io.variables import PathName, load_params
from headrace.fluid.missing import missing_names
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope, scope_guard

__all__ = ["Inferencer"]


class Inferencer:
    """Builds the model that `infer_func` returns the output of, and loads its parameters into a scope of its own.

    With `parallel`, a batch is shared among CPU_NUM places.
    """

    def __init__(
        self, infer_func: Callable[[], Any], param_path: PathName, place: Place | None = None, parallel: bool = False
    ) -> None:
        self.exe, self.scope = Executor(place), Scope()
        self.param_path, self.place, self.parallel = param_path, self.exe.place, parallel
        program = Program()
        with program_guard(program, Program()), unique_name.guard(), scope_guard(self.scope):
            self.predict_var = infer_func()
            load_params(self.exe, param_path)
        self.inference_program = program.clone(for_test=True)
        self._compiled = CompiledProgram(self.inference_program).with_data_parallel() if parallel else None

    def infer(self, inputs: Mapping[str, Any], return_numpy: bool = True) -> list[Any]:
        """A list that holds the output, for a feed."""
        program = self._compiled or self.inference_program
        return self.exe.run(program, inputs, [self.predict_var], scope=self.scope, return_numpy=return_numpy)


__getattr__ = missing_names("paddle.fluid.contrib.inferencer")
