"""A first test of an installation."""

import numpy as np

from headrace.fluid import layers, unique_name
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, program_guard
from headrace.fluid.missing import missing_names
from headrace.fluid.optimizer import SGD
from headrace.fluid.scope import Scope

__all__ = ["run_check"]


def run_check() -> None:
    """Compile and train a tiny model, and say so. The script's own programs, names and scope are left alone."""
    main, startup, scope, executor = Program(), Program(), Scope(), Executor()
    with program_guard(main, startup), unique_name.guard():
        loss = layers.mean(layers.square(layers.fc(layers.data("x", [2]), 1) - 3))
        SGD(0.1).minimize(loss)
    executor.run(startup, scope=scope)
    first, second = (executor.run(main, {"x": np.eye(2, dtype="float32")}, [loss], scope=scope)[0] for _ in range(2))
    if not second < first:
        raise RuntimeError(f"headrace is not working: a step of training took the loss from {first} to {second}")
    print("headrace is installed, and can compile and train Fluid programs on this CPU.")


__getattr__ = missing_names("paddle.fluid.install_check")
