"""From a kernel's text to a cubin, by NVRTC. That needs no GPU and no driver."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from headrace.backends.cuda.bindings import CudaError, bindings
from headrace.backends.cuda.dialect import CUDA
from headrace.errors import ProgramError
from headrace.runtime.cache import Cache, digest
from headrace.runtime.cores import usable_cores

# A value that two kernels each compute must come out the same in both, so nothing is fused unasked.
# NVRTC's own cache is in the driver, and would only repeat ours.
_OPTIONS = "--std=c++17", "--fmad=false", "--ftz=true", "--disable-warnings", "--no-cache"


def cubin(text: str, architecture: int) -> bytes:
    """`architecture` is 90 for compute capability 9.0."""
    nvrtc = bindings("nvrtc")
    options = [each.encode() for each in (*_OPTIONS, f"--gpu-architecture=sm_{architecture}")]
    program = nvrtc.nvrtcCreateProgram((CUDA.prelude + text).encode(), b"kernel.cu", 0, [], [])
    try:
        nvrtc.nvrtcCompileProgram(program, len(options), options)
        nvrtc.nvrtcGetCUBIN(program, code := bytearray(nvrtc.nvrtcGetCUBINSize(program)))
        return bytes(code)
    except CudaError as error:
        nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)))
        raise ProgramError(f"{error}\n{log[:-1].decode(errors='replace')}") from None
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cubins(texts: Sequence[str], architecture: int, cache: Cache) -> list[bytes]:
    """From the code cache, or else compiled side by side."""
    with ThreadPoolExecutor(usable_cores(), "headrace-nvrtc") as pool:
        return list(pool.map(partial(_cached, architecture, cache), texts))


def _cached(architecture: int, cache: Cache, text: str) -> bytes:
    key = digest(CUDA.prelude, text, repr((architecture, _OPTIONS, bindings("nvrtc").nvrtcVersion())))
    if (code := cache.get(key)) is None:
        cache.put(key, code := cubin(text, architecture))
    return code
