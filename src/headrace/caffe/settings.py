"""What Caffe sets for a whole process: the device, and the random numbers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace.caffe.shares import current_share
from headrace.execution.devices import gpu_for_script, prefer

_seeds = [np.random.SeedSequence()]


def set_random_seed(seed: int) -> None:
    """Nets that are made from now on repeat their fillers, dropout and data order. The numbers are not Caffe's."""
    _seeds[0] = np.random.SeedSequence(seed)


def new_generator() -> np.random.Generator:
    """Each user has its own, so that threads cannot change what another draws."""
    return np.random.default_rng(_seeds[0].spawn(1)[0])


def own_generator() -> np.random.Generator:
    """As `new_generator`, for draws that should differ among solvers which train together."""
    [seed], share = _seeds[0].spawn(1), current_share()
    return np.random.default_rng(seed.spawn(share.count)[share.rank] if share.count > 1 else seed)


def share_seed(gather: Callable[[Any], list[Any]]) -> None:
    """Go on from where the first of several processes is."""
    entropy, drawn = gather([np.asarray(_seeds[0].entropy).tolist(), _seeds[0].n_children_spawned])[0]
    _seeds[0] = np.random.SeedSequence(entropy, n_children_spawned=drawn)


@dataclass
class _Mode:
    uses_gpu: bool = False
    device: int = 0

    def apply(self) -> None:
        prefer(gpu_for_script(self.device, UserWarning) if self.uses_gpu else None)


_mode = _Mode()


def set_mode_cpu() -> None:
    _mode.uses_gpu = False
    _mode.apply()


def set_mode_gpu() -> None:
    """For all threads. With no GPU, it warns once and goes on with the CPU."""
    _mode.uses_gpu = True
    _mode.apply()


def set_device(device: int) -> None:
    """The GPU for GPU mode."""
    _mode.device = device
    _mode.apply()


def has_nccl() -> bool:
    return False


class Timer:
    def __init__(self) -> None:
        self._began = self._ended = 0.0
        self._is_running = False

    def start(self) -> None:
        if not self._is_running:
            self._began, self._is_running = time.perf_counter(), True

    def stop(self) -> None:
        if self._is_running:
            self._ended, self._is_running = time.perf_counter(), False

    @property
    def ms(self) -> float:
        """From the start to the stop. Asking stops it."""
        self.stop()
        return (self._ended - self._began) * 1000
