"""A device whose memory is NumPy's, and whose kernels are plain C."""

import ctypes
import subprocess
import tempfile
from dataclasses import replace

import numpy as np

from headrace.backends.c.plain import PLAIN
from headrace.kernels.target import Gpu
from headrace.runtime.accelerator import Description


def devices():
    return ["toy"]


def describe(device):
    return Description("CPU", device, units=1, memory_mb=1, float64=True)


def open_driver(device, cache):
    return ToyDriver()


def address(place):
    memory, start = place
    return memory.ctypes.data + start


class ToyDriver:
    name = "toy"
    gpu = Gpu(items=1, busy_items=1, lanes=1)
    dialect = replace(PLAIN, header=PLAIN.header.removeprefix("static "))
    launches = 0

    def allocate(self, size):
        return np.zeros(size, np.uint8)

    def upload(self, place, array):
        ctypes.memmove(address(place), array.ctypes.data, array.nbytes)

    def download(self, place, array):
        ctypes.memmove(array.ctypes.data, address(place), array.nbytes)

    def build(self, sources):
        with tempfile.TemporaryDirectory() as folder:
            text, path = b"\n".join([PLAIN.prelude.encode(), *sources.values()]), f"{folder}/kernels.so"
            subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"], input=text, check=True)
            library = ctypes.CDLL(path)
        return {name: library[name] for name in sources}

    def prepare(self, calls, note, is_whole):
        def start():
            for call in calls:
                failed, *buffers = map(address, call.buffers)
                arguments = (ctypes.c_int64 * (len(buffers) + len(call.sizes)))(*buffers, *call.sizes)
                for task in range(call.tasks):
                    call.kernel(ctypes.c_void_p(failed), arguments, ctypes.c_int64(task))
                self.launches += 1
            note()

        return start

    def finish(self):
        pass
