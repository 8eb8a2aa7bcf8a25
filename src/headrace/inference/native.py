"""Our own engine."""

from headrace.execution import Step
from headrace.inference.fixed_point import with_codes_marked
from headrace.inference.trained import Trained


def native_runnable(trained: Trained, threads: int | None) -> Step:
    inputs, outputs = ([port.name for port in ports] for ports in (trained.inputs, trained.outputs))
    return Step(with_codes_marked(trained), inputs, outputs, threads)
