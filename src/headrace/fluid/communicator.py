"""The object with which scripts start Fluid's sending threads."""

from types import MappingProxyType
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Program
from headrace.fluid.missing import missing_names
from headrace.fluid.remote.exchange import Exchange
from headrace.fluid.transpiler.distribute_transpiler import DistributedMode

__all__ = ["Communicator", "DistributedMode"]


class Communicator:
    """A trainer sends in the background without one. The other arguments have no effect: its program has the mode."""

    def __init__(self, program: Program, mode: int, kwargs: Any = None, envs: Any = MappingProxyType({})) -> None:
        if not isinstance(program, Program) or not Exchange.is_needed_by(program._desc):
            raise user_line().error("a Communicator needs a trainer's program, from DistributeTranspiler")
        self._exchange, self._is_running = Exchange(program._desc, []), False

    def start(self) -> None:
        self._is_running = True

    def stop(self) -> None:
        """Wait until the servers have every gradient."""
        self._is_running = False
        self._exchange.session().flush()

    def is_running(self) -> bool:
        return self._is_running


__getattr__ = missing_names("paddle.fluid.communicator")
