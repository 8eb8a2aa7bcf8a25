"""Which fleet for parameter servers this build has: scripts ask, to choose between the transpiler's and PSLib's."""

from headrace.fluid.incubate.fleet.base.mode import Mode

BUILD_MODE = Mode.TRANSPILER


def is_transpiler() -> bool:
    return BUILD_MODE == Mode.TRANSPILER
