"""What Caffe sets for a whole process: the device, and the random numbers."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from headrace.caffe.shares import current_share
from headrace.notices import warn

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


def set_mode_cpu() -> None:
    """That is the only mode."""


@cache
def set_mode_gpu() -> None:
    """Warns once, and goes on with the CPU."""
    warn("headrace has no GPU back end, so Caffe's GPU mode runs on the CPU")


def set_device(device: int) -> None:
    """It has no effect on the CPU."""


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
