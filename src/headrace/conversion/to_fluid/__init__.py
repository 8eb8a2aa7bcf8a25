"""Calls as a Fluid inference model, and as the Python that builds the same net."""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO

import numpy as np

from headrace.conversion.calls import Network, Parameter
from headrace.conversion.merging import merge_calls
from headrace.conversion.to_fluid.building import inference_program
from headrace.conversion.to_fluid.naming import make_names_legal
from headrace.conversion.to_fluid.printing import python_source
from headrace.fluid.framework import Program
from headrace.fluid.io.inference import MODEL_FILE
from headrace.inference import Trained
from headrace.program.folders import write_content
from headrace.program.tensors import TensorRecord, write_tensor
from headrace.runtime.scope import Scope


def _program(network: Network) -> Program:
    merge_calls(network)
    make_names_legal(network)
    return inference_program(network)


def trained(network: Network, source: str) -> Trained:
    program, scope = _program(network), Scope()
    for parameter in network.parameters():
        scope.declare(parameter.name).assign(parameter.values)
    return Trained(program._desc, scope, source, network.notes)


def files_of(network: Network) -> dict[str, Callable[[BinaryIO], None]]:
    """What writes each file, by its name."""
    program = _program(network)
    source = python_source(network, len(program.global_block().var(network.outputs[0][0]).shape))
    return {
        MODEL_FILE: partial(write_content, content=program._desc),
        "net.py": partial(_write_text, source),
        **{parameter.name: partial(_write_parameter, parameter) for parameter in network.parameters()},
    }


def _write_text(text: str, file: BinaryIO) -> None:
    file.write(text.encode())


def _write_parameter(parameter: Parameter, file: BinaryIO) -> None:
    write_tensor(file, TensorRecord(np.ascontiguousarray(parameter.values)))
