"""A small graph with a kernel of each schedule. As a script it runs that, for Oclgrind to watch."""

import sys
from dataclasses import replace

from gpus.on_device import KINDS, check
from graphs import BATCH, Function

from headrace import graph as g
from headrace.backends.opencl.driver import OpenClDriver


def build(images, filters, rows, ids):
    convolved = g.maximum(g.convolve(images, filters, (1, 1), [(1, 1)] * 2, (1, 1), 1), 0)
    [filter_gradient] = g.vjp({convolved: convolved}, [filters])
    picked = g.gather(rows, g.fmod(ids * ids, 130), 0)
    [scattered] = g.vjp({picked: g.tanh(picked)}, [rows])
    sums = g.reduce_sum(rows, [0]), g.reduce_max(g.reshape(rows, (13, 200)), [1]), g.reduce_sum(rows, [0, 1])
    return convolved, filter_gradient, scattered, *sums


def every_schedule():
    return Function(build, (BATCH, 4, 7, 5), (12, 4, 3, 3), (130, 20), ((BATCH, 1), "int64"))


if __name__ == "__main__":
    if "without barriers" in sys.argv:
        OpenClDriver.dialect = replace(OpenClDriver.dialect, barrier="")
    check(every_schedule(), KINDS[sys.argv[1]])
    print("matches")
