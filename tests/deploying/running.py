"""Exporting a model, and calling the result: through its example program, or through ctypes."""

import ctypes
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import headrace
from headrace.cli import main
from headrace.deploying.interface import Status
from headrace.execution import Sequences, interpreting

HOST = f"{platform.machine()}-linux-gnu"
ARM64, ARMV7 = "aarch64-linux-gnu", "armv7-linux-gnueabihf"
_CROSS = {ARM64: ("aarch64-linux-gnu-gcc", "qemu-aarch64"), ARMV7: ("arm-linux-gnueabihf-gcc", "qemu-arm")}
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None or sys.platform != "linux":
        pytest.skip(f"needs {names[0]}, on Linux")
    return found


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def export(model, folder, *options, target=HOST, name="net"):
    words = [model, "--target", target, "-o", folder, *(["--name", name] if name else []), *options]
    with patch("sys.argv", ["headrace", "export", *map(str, words)]):
        main()
    return Path(folder)


def built(folder, target=HOST, source="example.c"):
    """The command that runs the program."""
    compiler, *emulator = map(tool, ["cc"] if target == HOST else _CROSS[target])
    program, static = folder / Path(source).stem, ["-static"] * len(emulator)
    call(
        compiler,
        "-std=c99",
        *STRICT,
        *static,
        "-I",
        folder,
        folder / source,
        folder / "libnet.a",
        "-lm",
        "-pthread",
        "-o",
        program,
    )
    return [*emulator, program]


def flat(values):
    """With sequences as their rows, and then their offsets."""
    parts = ([x.rows, *x.levels] if isinstance(x, Sequences) else [x] for x in values)
    return [np.asarray(array, order="C") for part in parts for array in part]


def expected(model, *inputs):
    """From the interpreter, which shares no kernel with a library."""
    with interpreting():
        loaded = headrace.load(model)
        return flat(loaded.run(dict(zip((port.name for port in loaded.inputs), inputs))).values())


def assert_close(found, wanted):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in wanted]
    for ours, theirs in zip(found, wanted):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max(initial=0))


def output_types(folder, name="net"):
    listed = (folder / f"{name}.h").read_text().partition(f"#define {name}_OUTPUTS")[2]
    return [(np.dtype(x.lower()), int(rank)) for x, rank in re.findall(r"HEADRACE_(\w+), \d, \d, (\d),", listed)]


def run_example(command, folder, *inputs, options=()):
    arguments = []
    for number, array in enumerate(flat(inputs)):
        array.tofile(path := folder / f"in{number}.bin")
        arguments.append(f"{path}:{','.join(map(str, array.shape))}")
    said = call(*command, *options, "-o", folder / "out", folder / "net.weights", *arguments)
    shapes = [[int(x) for x in re.findall(r"\d+", each)] for each in re.findall(r"output \d+: (\[.*?\])", said)]
    types = enumerate(output_types(folder))
    return [np.fromfile(folder / f"out{at}.bin", dtype).reshape(shapes[at]) for at, (dtype, _) in types]


class Tensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("shape", ctypes.c_int64 * 8))


TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, TASK, ctypes.c_void_p)


class Threads(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("parallel_for", PARALLEL_FOR), ("context", ctypes.c_void_p))


def tensors(*arrays):
    return (Tensor * len(arrays))(*(Tensor(x.ctypes.data, x.shape) for x in arrays))


class Refused(Exception):
    pass


class Library:
    """Calling it gives the outputs, or raises Refused with the name of the status."""

    def __init__(self, folder):
        if not (shared := folder / "libnet.so").exists():
            call(tool("cc"), "-shared", "-Wl,-u,net_run", folder / "libnet.a", "-lm", "-o", shared)
        self.folder, self.c, self.types = folder, ctypes.CDLL(str(shared)), output_types(folder)
        self.c.net_message.restype = ctypes.c_char_p
        self.model, self.attempts = ctypes.c_void_p(), 0
        self.weights = np.memmap(folder / "net.weights", np.uint8, "r")
        assert self.load(self.weights, self.model) == Status.OK

    def load(self, weights, model):
        address, size = ctypes.c_void_p(weights.ctypes.data), ctypes.c_size_t(len(weights))
        return Status(self.c.net_load(ctypes.byref(model), address, size))

    def arena_size(self, inputs, threads=None):
        size = ctypes.c_size_t()
        if status := self.c.net_arena_size(inputs, threads and ctypes.byref(threads), ctypes.byref(size)):
            raise Refused(Status(status).name)
        return size.value

    def run(self, inputs, arena, threads=None):
        """The status, the outputs, and the size that it asks for."""
        outputs, size = (Tensor * len(self.types))(), ctypes.c_size_t(len(arena))
        memory = ctypes.c_void_p(arena.ctypes.data), ctypes.byref(size)
        status = self.c.net_run(ctypes.byref(self.model), inputs, outputs, *memory, threads and ctypes.byref(threads))
        return Status(status), [] if status else list(self._arrays(outputs, arena)), size.value

    def _arrays(self, outputs, arena):
        for output, (dtype, rank) in zip(outputs, self.types):
            assert set(output.shape[rank:]) <= {1}
            yield np.ndarray(output.shape[:rank], dtype, arena, output.data - arena.ctypes.data)

    def __call__(self, *values, threads=None, size=None, offset=3):
        """In dirty, unaligned memory, whose surroundings must stay as they were."""
        arrays, margin = flat(values), 4096
        inputs = tensors(*arrays)
        size = self.arena_size(inputs, threads) if size is None else size
        for attempt in range(1, 20):
            self.attempts = attempt
            memory = np.full(offset + size + 2 * margin, 0xFF, np.uint8)
            status, outputs, size = self.run(inputs, memory[margin + offset : -margin], threads)
            assert (memory[: margin + offset] == 0xFF).all() and (memory[-margin:] == 0xFF).all()
            if status != Status.ARENA_TOO_SMALL:
                break
        if status:
            raise Refused(status.name)
        return outputs
