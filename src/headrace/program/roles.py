"""The part of training that an operator belongs to."""

from enum import IntEnum

from headrace.program.desc import OpDesc


class OpRole(IntEnum):
    """Bits of the attribute `op_role`. Loss is added to Forward or Backward."""

    Forward = 0
    Backward = 1
    Optimize = 2
    RPC = 4
    Dist = 8
    LRSched = 16
    Loss = 256


def role_of(op: OpDesc) -> int:
    return int(op.attrs["op_role"].value) if "op_role" in op.attrs else OpRole.Forward
