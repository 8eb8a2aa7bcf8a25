"""Finds the fastest device for a step, by running it there on copies of whatever it changes."""

import time
from collections.abc import Callable, Sequence

from headrace.compiler.host import code_cache
from headrace.errors import ProgramError
from headrace.execution.devices import Choice
from headrace.execution.native import NativeStep, Signature
from headrace.notices import announce
from headrace.runtime.cache import digest
from headrace.runtime.executable import CheckFailed
from headrace.runtime.scope import Array, Storage
from headrace.runtime.stored import Stored

_MOST_RUNS, _ENOUGH_SECONDS = 5, 1.0


def fastest(
    auto: Choice,
    step_on: Callable[[Choice], NativeStep],
    signature: Signature,
    fed: Sequence[Array],
    stored: Stored,
    offsets: Sequence[Array],
) -> Choice:
    """A step that calls Python cannot be run twice, and stays on the CPU. Verdicts are kept in the code cache."""
    cpu, *others = candidates = auto.candidates()
    if not others:
        return cpu
    key = digest("fastest", step_on(cpu).digest, repr(signature), *(each.backend().identity for each in candidates))
    if (known := code_cache().get(key)) is not None:
        return candidates[known[0]]
    if step_on(cpu).find(signature)[0].calls_python:
        return cpu

    def seconds(choice: Choice) -> float:
        executable, sizes = step_on(choice).find(signature)
        changed = {at - len(fed) for at in executable.overwritten}
        copies = [Storage.copy_of(x.array) if at in changed else x for at, x in enumerate(stored.storages)]
        times: list[float] = []
        while len(times) <= _MOST_RUNS and sum(times[1:]) < _ENOUGH_SECONDS:  # the first run finishes compiling
            start = time.perf_counter()
            executable.run(sizes, fed, Stored(copies), offsets)
            executable.finish()
            times.append(time.perf_counter() - start)
        return min(times[1:])

    times = {}
    for choice in candidates:
        try:
            times[choice] = seconds(choice)
        except CheckFailed:  # bad data, which the real run will explain
            return cpu
        except ProgramError as error:
            announce(f"{choice} cannot run this step: {error}")
    best = min(times, key=times.__getitem__, default=cpu)
    announce(f"a step takes {', '.join(f'{each * 1e3:.3g} ms on {x}' for x, each in times.items())}: using {best}")
    code_cache().put(key, bytes([candidates.index(best)]))
    return best
