"""A stand-in for an NVIDIA GPU, which `make test-cuda` builds in the folder that HEADRACE_TEST_STAND_IN names.

cuda-bindings and the descriptors of cuBLASLt and cuDNN are the real ones. The driver and the libraries' arithmetic are
ours, compiled against NVIDIA's headers. NVRTC compiles each kernel, but what runs is the same text from g++.
"""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from headrace.backends.cuda import bindings, compiling, driver
from headrace.backends.cuda.dialect import CUDA

FOLDER = Path(os.environ.get("HEADRACE_TEST_STAND_IN", ""))


@cache
def install():
    real_path = bindings.library_path
    library = ctypes.CDLL(FOLDER / "libcuda.so.1", ctypes.RTLD_GLOBAL)
    for name in ("cublasLt", "cudnn"):
        real_path(name)
    bindings.library_path = lambda name: str(FOLDER / "libraries.so")
    driver.cubins = shared_objects
    return library


def counts():
    """Of what it has been asked to do."""
    names = "kernels", "library_calls", "graphs_made", "graphs_run", "side_by_side", "tf32_calls", "half_calls", "bytes"
    return dict(zip(names, (ctypes.c_int64 * len(names)).in_dll(install(), "counts"), strict=True))


def shared_objects(texts, architecture, cache):
    """For each kernel, in place of its cubin, the path of a file that has it."""
    if not texts:
        return []
    compiling.cubin("".join(texts), architecture)
    names = [re.search(r"kernel_\w+", text)[0] for text in texts]
    entries = (f"ENTRY({name}, {int('__syncthreads' in text)})\n" for name, text in zip(names, texts))
    source = "".join([Path(__file__).with_name("kernels.h").read_text(), CUDA.prelude, *texts, *entries])
    cache.folder.mkdir(parents=True, exist_ok=True)
    path = cache.folder / f"{hashlib.sha256(source.encode()).hexdigest()}.{os.getpid()}.so"
    flags = "-std=c++17", "-O1", "-w", "-ffp-contract=off", "-march=native", "-shared", "-fPIC"
    subprocess.run(["g++", *flags, "-xc++", "-", "-o", path], input=source.encode(), check=True)
    return [bytes(path) + b"\0"] * len(texts)
