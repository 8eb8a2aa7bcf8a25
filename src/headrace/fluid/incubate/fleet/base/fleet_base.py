"""The calls that both fleets have."""

from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from headrace.errors import user_line
from headrace.fluid import io
from headrace.fluid.backward import Callback, Variables
from headrace.fluid.clip import Gradients, Pair
from headrace.fluid.dataset.listing import stretch
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Operator, Program, Variable, default_main_program
from headrace.fluid.incubate.fleet.base.mode import Mode
from headrace.fluid.incubate.fleet.base.role_maker import RoleMakerBase
from headrace.fluid.io.variables import PathName
from headrace.fluid.missing import missing_names

__all__ = ["DistributedOptimizer", "Fleet", "Mode"]

_File = TypeVar("_File")


class DistributedOptimizer:
    """It wraps an optimizer, and its `minimize` also transpiles the program."""

    def __init__(self, optimizer: Any, strategy: Any = None) -> None:
        if not hasattr(optimizer, "minimize"):
            raise TypeError(f"{user_line()}: optimizer must be one such as fluid.optimizer.SGD, got {optimizer!r}")
        self._optimizer, self._strategy = optimizer, strategy

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Variables | None = None,
        no_grad_set: Variables | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> list[Pair]:
        """As in Fluid, this and `apply_gradients` are the inner optimizer's, and transpile nothing."""
        return list(self._optimizer.backward(loss, startup_program, parameter_list, no_grad_set, callbacks))

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        return list(self._optimizer.apply_gradients(params_grads))


class Fleet:
    """After `minimize`, `main_program` and `startup_program` are what this process should run."""

    def __init__(self, mode: int) -> None:
        self._mode, self._roles = mode, list[RoleMakerBase]()
        self._executor = Executor()
        self.main_program: Any = None
        self.startup_program: Program | None = None
        self._origin_program: Program | None = None
        self._optimizer: DistributedOptimizer | None = None

    def init(self, role_maker: RoleMakerBase | None = None) -> None:
        """By default, the process's role comes from the variables of whatever launched it."""
        if not isinstance(role_maker, RoleMakerBase | None):
            raise TypeError(f"{user_line()}: role_maker must be one such as PaddleCloudRoleMaker(), got {role_maker!r}")
        self._roles = [role_maker or self._default_role_maker()]
        self._role_maker.generate_role()

    def _default_role_maker(self) -> RoleMakerBase:
        return RoleMakerBase()

    @property
    def _is_initialized(self) -> bool:
        return bool(self._roles)

    @property
    def _role_maker(self) -> RoleMakerBase:
        if not self._roles:
            raise user_line().error("the fleet does not know this process's role", "call fleet.init first")
        return self._roles[0]

    def is_worker(self) -> bool:
        return self._role_maker.is_worker()

    def is_server(self) -> bool:
        return self._role_maker.is_server()

    def is_first_worker(self) -> bool:
        return self._role_maker.is_first_worker()

    def worker_index(self) -> int:
        return self._role_maker.worker_index()

    def server_index(self) -> int:
        return self._role_maker.server_index()

    def worker_num(self) -> int:
        return self._role_maker.worker_num()

    def server_num(self) -> int:
        return self._role_maker.server_num()

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        endpoints = self._role_maker.get_trainer_endpoints()
        return ",".join(endpoints) if to_string else endpoints

    def server_endpoints(self, to_string: bool = False) -> list[str] | str:
        endpoints = self._role_maker.get_pserver_endpoints()
        return ",".join(endpoints) if to_string else endpoints

    def split_files(self, files: Sequence[_File]) -> list[_File]:
        """This worker's stretch of the list. The first workers get one more if it does not divide evenly."""
        if not isinstance(files, list | tuple):
            raise TypeError(f"{user_line()}: files must be a list, got {type(files).__name__}")
        return stretch(files, self.worker_index(), self.worker_num())

    def all_reduce_worker(self, input: ArrayLike, output: Any) -> None:
        """Put the sum of the workers' arrays in `output`."""
        self._role_maker.all_reduce_worker(input, output)

    def barrier_worker(self) -> None:
        self._role_maker.barrier_worker()

    def init_worker(self) -> None:
        """Has no effect: a worker joins its job when it runs the startup program."""

    def init_server(self, model_dir: PathName | None = None) -> None:
        """Has no effect in a ring."""

    def run_server(self) -> None:
        """Has no effect in a ring."""

    def stop_worker(self) -> None:
        """Has no effect in a ring, whose ranks leave as they exit."""

    def distributed_optimizer(self, optimizer: Any, strategy: Any = None) -> DistributedOptimizer:
        raise NotImplementedError("use the fleet of fleet.collective or fleet.parameter_server.distribute_transpiler")

    def save_inference_model(
        self,
        executor: Executor,
        dirname: PathName,
        feeded_var_names: Any,
        target_vars: Any,
        main_program: Program | None = None,
        export_for_deployment: bool = True,
    ) -> None:
        program = self._saved(main_program)
        io.save_inference_model(
            dirname, feeded_var_names, target_vars, executor, program, export_for_deployment=export_for_deployment
        )

    def save_persistables(self, executor: Executor, dirname: PathName, main_program: Program | None = None) -> None:
        """The files are those that one process would save, whatever the number of servers."""
        io.save_persistables(executor, dirname, self._saved(main_program))

    def _saved(self, program: Any) -> Program:
        return getattr(program, "_program", program) or self._origin_program or default_main_program()


__getattr__ = missing_names("paddle.fluid.incubate.fleet.base.fleet_base")
