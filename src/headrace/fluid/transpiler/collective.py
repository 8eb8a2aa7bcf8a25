"""The transpilers for a ring."""

from collections.abc import Sequence

from headrace.distributed.endpoints import endpoint_list
from headrace.errors import user_line
from headrace.fluid.framework import Program, default_startup_program
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.missing import missing_names
from headrace.fluid.transpiler import ring_programs

__all__ = ["GradAllReduce", "LocalSGD"]


class Collective:
    """`nrings` and `wait_port` have no effect: there is one ring, whose ranks wait for each other at startup."""

    def __init__(self, nrings: int = 2) -> None:
        self.nrings = nrings

    def transpile(
        self,
        startup_program: Program | None,
        main_program: Program | None,
        rank: int,
        endpoints: str | Sequence[str],
        current_endpoint: str,
        wait_port: bool = True,
    ) -> None:
        """Rewrite both programs in place. With a single endpoint they stay as they are."""
        self.startup_program = default_startup_program() if startup_program is None else startup_program
        self.main_program = program_or_default(main_program)
        self.endpoints, self.current_endpoint = list(endpoint_list(endpoints)), current_endpoint
        self.rank, self.nranks = int(rank), len(self.endpoints)
        if self.rank not in range(self.nranks):
            raise user_line().error(f"there is no rank {rank} among the endpoints {self.endpoints}")
        if self.nranks > 1:
            self._transpile_main_program(self.main_program)
            ring_programs.join_at_startup(
                self.startup_program, self.main_program, self.rank, self.nranks, self.endpoints
            )

    def _transpile_main_program(self, program: Program) -> None:
        raise NotImplementedError("use GradAllReduce or LocalSGD")


class GradAllReduce(Collective):
    """Every rank updates its parameters by the mean of the ranks' gradients.

    Unlike Fluid, which waits for ever, the others go on when a rank has run out of data and ended.
    """

    def _transpile_main_program(self, program: Program) -> None:
        ring_programs.average_gradients(program)


class LocalSGD(Collective):
    """Every rank updates its parameters by its own gradients, and then they are averaged."""

    def _transpile_main_program(self, program: Program) -> None:
        ring_programs.average_parameters(program)


__getattr__ = missing_names("paddle.fluid.transpiler.collective")
