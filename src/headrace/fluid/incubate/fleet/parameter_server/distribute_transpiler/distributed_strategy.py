"""The ways of training on parameter servers."""

from collections.abc import Mapping
from typing import Any, TypeVar

from headrace.errors import user_line
from headrace.fluid.compiler import BuildStrategy, ExecutionStrategy
from headrace.fluid.missing import missing_names, with_refused_members
from headrace.fluid.transpiler.distribute_transpiler import (
    DistributedMode,
    DistributeTranspilerConfig,
    ServerRuntimeConfig,
)

__all__ = [
    *("AsyncStrategy", "DistributedStrategy", "GeoStrategy", "HalfAsyncStrategy", "StrategyFactory", "SyncStrategy"),
    "DistributedMode",
    "ServerRuntimeConfig",
    "TrainerRuntimeConfig",
]

_NAME = "paddle.fluid.incubate.fleet.parameter_server.distribute_transpiler.distributed_strategy"
_Settings = TypeVar("_Settings")


class TrainerRuntimeConfig:
    """It tunes Fluid's queues and threads, and has no effect: every gradient is sent, and none is merged."""

    def __init__(self) -> None:
        self.runtime_configs: dict[str, Any] = {}

    def get_communicator_flags(self) -> dict[str, Any]:
        return self.runtime_configs


@with_refused_members(f"{_NAME}.DistributedStrategy")
class DistributedStrategy:
    """Each `set_` takes an object of the kind that its `get_` gives, or a dict of changes to the present one."""

    def __init__(self, **mode: Any) -> None:
        self._program_config = DistributeTranspilerConfig(**mode)
        self._trainer_runtime_config, self._server_runtime_config = TrainerRuntimeConfig(), ServerRuntimeConfig()
        self._execute_strategy, self._build_strategy = ExecutionStrategy(), BuildStrategy()
        self._mode = mode

    def get_program_config(self) -> DistributeTranspilerConfig:
        return self._program_config

    def set_program_config(self, config: DistributeTranspilerConfig | Mapping[str, Any]) -> None:
        """The strategy's class still decides whether training is synchronous."""
        self._program_config = _changed(self._program_config, config)
        for name in self._mode.keys() - {"geo_sgd_need_push_nums"}:
            setattr(self._program_config, name, self._mode[name])

    def get_trainer_runtime_config(self) -> TrainerRuntimeConfig:
        return self._trainer_runtime_config

    def set_trainer_runtime_config(self, config: TrainerRuntimeConfig | Mapping[str, Any]) -> None:
        if isinstance(config, Mapping):
            self._trainer_runtime_config.runtime_configs.update(config)
        else:
            self._trainer_runtime_config = _changed(self._trainer_runtime_config, config)

    def get_server_runtime_config(self) -> ServerRuntimeConfig:
        return self._server_runtime_config

    def set_server_runtime_config(self, config: ServerRuntimeConfig | Mapping[str, Any]) -> None:
        self._server_runtime_config = _changed(self._server_runtime_config, config)

    def get_execute_strategy(self) -> ExecutionStrategy:
        return self._execute_strategy

    def set_execute_strategy(self, config: ExecutionStrategy | Mapping[str, Any]) -> None:
        self._execute_strategy = _changed(self._execute_strategy, config)

    def get_build_strategy(self) -> BuildStrategy:
        return self._build_strategy

    def set_build_strategy(self, config: BuildStrategy | Mapping[str, Any]) -> None:
        self._build_strategy = _changed(self._build_strategy, config)


def _changed(present: _Settings, given: _Settings | Mapping[str, Any]) -> _Settings:
    kind = type(present).__name__
    if isinstance(given, type(present)):
        return given
    if not isinstance(given, Mapping):
        raise TypeError(f"{user_line()}: config must be a {kind} or a dict, got {type(given).__name__}")
    if unknown := [name for name in given if not hasattr(present, name)]:
        raise user_line().error(f"{kind} has no {unknown[0]}")
    for name, value in given.items():
        setattr(present, name, value)
    return present


class SyncStrategy(DistributedStrategy):
    def __init__(self) -> None:
        super().__init__(sync_mode=True, geo_sgd_mode=False)


class HalfAsyncStrategy(DistributedStrategy):
    def __init__(self) -> None:
        super().__init__(sync_mode=False, half_async=True, geo_sgd_mode=False)


class AsyncStrategy(DistributedStrategy):
    def __init__(self) -> None:
        super().__init__(sync_mode=False, half_async=False, geo_sgd_mode=False)
        self._build_strategy.async_mode = True


class GeoStrategy(DistributedStrategy):
    def __init__(self, update_frequency: int = 100) -> None:
        super().__init__(sync_mode=False, geo_sgd_mode=True, geo_sgd_need_push_nums=update_frequency)
        self._build_strategy.async_mode = True


class StrategyFactory:
    @staticmethod
    def create_sync_strategy() -> SyncStrategy:
        return SyncStrategy()

    @staticmethod
    def create_half_async_strategy() -> HalfAsyncStrategy:
        return HalfAsyncStrategy()

    @staticmethod
    def create_async_strategy() -> AsyncStrategy:
        return AsyncStrategy()

    @staticmethod
    def create_geo_strategy(update_frequency: int = 100) -> GeoStrategy:
        return GeoStrategy(update_frequency)


__getattr__ = missing_names(_NAME)
