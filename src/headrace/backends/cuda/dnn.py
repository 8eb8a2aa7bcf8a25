"""Convolutions and their filters' gradients by cuDNN. The numbers are those of `cudnn_graph.h` and `cudnn_cnn.h`."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from headrace.backends.cuda.bindings import CudaError, Handle, Library, bindings
from headrace.backends.library_calls import Operand
from headrace.errors import ProgramError

_TYPES = {"float32": 0, "half": 9}
_TENSOR_NHWC, _CROSS_CORRELATION, _DETERMINISTIC = 1, 1, 1
_DEFAULT_MATH, _TENSOR_OP_MATH, _FMA_MATH = 0, 1, 3
"""The default allows TF32."""

_PLAIN_SUMS = {"Forward": (0, 1, 2, 3), "BackwardFilter": (0, 1, 3)}
"""The other algorithms, FFT and Winograd, round more."""

_OPERAND_ALIGNMENT, _PART_ALIGNMENT = 16, 256
"""An algorithm is chosen without a sight of the addresses, and tensor cores load 16 bytes at once."""

_MOST_ALGORITHMS = 16
_MODEST_WORKSPACE = 1 << 30


class _Performance(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("math", c_int),
        ("reserved", c_int * 3),
    )


@dataclass
class _Plan:
    direction: str
    first: Handle
    second: Handle
    convolution: Handle
    result: Handle
    algorithm: int
    workspace_bytes: int
    operand_bytes: list[int]
    has_run: bool = False


def _ints(values: Sequence[int]) -> Any:
    return (c_int * len(values))(*values)


class Dnn:
    def __init__(self, stream: int, workspace: Callable[[int], Any]) -> None:
        """`workspace` gives memory of at least some size, which only that stream uses."""
        self._workspace, self._call = workspace, Library("cudnn", "GetErrorString")
        self._call("Create", byref(handle := Handle()))
        self._call("SetStream", handle, c_void_p(stream))
        self._handle, self._stream, self._plans = handle, stream, lru_cache(4096)(self._new_plans)

    def convolution(
        self, direction: str, operands: Sequence[Operand], numbers: tuple[int, ...], uses_tf32: bool
    ) -> Callable[[], None]:
        """`direction` is Forward or BackwardFilter, whose functions take their arguments in the same order.

        A new plan has a trial, since cuDNN may yet refuse it, and since its first call is not safe in a capture.
        """
        plans = self._plans(direction, numbers, kind := operands[0].kind, uses_tf32)
        while plans and not plans[0].has_run:
            try:
                self._prepared(plans[0], operands, is_trial=True)()
                plans[0].has_run = True
            except CudaError as error:
                if not error.status.startswith("CUDNN_STATUS_NOT_SUPPORTED"):
                    raise
                del plans[0]
        if not plans:
            raise ProgramError(f"cuDNN has no algorithm for a convolution of {kind} with the sizes {numbers}")
        return self._prepared(plans[0], operands, is_trial=False)

    def _prepared(self, plan: _Plan, operands: Sequence[Operand], is_trial: bool) -> Callable[[], None]:
        """A misaligned operand passes through the end of the workspace. A trial leaves its result there."""
        starts, end = {}, plan.workspace_bytes
        for at, (operand, size) in enumerate(zip(operands, plan.operand_bytes)):
            if operand.address % _OPERAND_ALIGNMENT or (is_trial and at == 2):
                starts[at] = end + -end % _PART_ALIGNMENT
                end = starts[at] + size
        workspace = self._workspace(end)
        used = [workspace.address + starts[at] if at in starts else x.address for at, x in enumerate(operands)]
        first, second, result = map(c_void_p, used)
        read = byref(c_float(1)), plan.first, first, plan.second, second, plan.convolution, plan.algorithm
        written = workspace, c_size_t(plan.workspace_bytes), byref(c_float(0)), plan.result, result
        copy = bindings("driver").cuMemcpyDtoDAsync

        def start() -> None:
            for at in starts.keys() - {2}:
                copy(used[at], operands[at].address, plan.operand_bytes[at], self._stream)
            self._call(f"Convolution{plan.direction}", self._handle, *read, *written)
            if 2 in starts and not is_trial:
                copy(operands[2].address, used[2], plan.operand_bytes[2], self._stream)

        return start

    def _new_plans(self, direction: str, numbers: tuple[int, ...], kind: str, uses_tf32: bool) -> list[_Plan]:
        """The best comes first."""
        image, filters, convolution, maps = self._descriptors(numbers, kind, uses_tf32)
        asked = (image, filters, convolution, maps) if direction == "Forward" else (image, maps, convolution, filters)
        ranked, count = (_Performance * _MOST_ALGORITHMS)(), c_int()
        self._call(f"GetConvolution{direction}Algorithm_v7", self._handle, *asked, len(ranked), byref(count), ranked)

        usable, size, operand_bytes = [], c_size_t(), []
        for each in (asked[0], asked[1], asked[3]):
            self._call(f"Get{'Filter' if each is filters else 'Tensor'}SizeInBytes", each, byref(size))
            operand_bytes.append(size.value)
        # The ranking is for any kind of arithmetic. Asking for the workspace tells whether one works with ours.
        for entry in (entry for entry in ranked[: count.value] if not entry.status):
            function = f"GetConvolution{direction}WorkspaceSize"
            if not self._call.status(function, self._handle, *asked, entry.algorithm, byref(size)):
                rounds_more = entry.algorithm not in _PLAIN_SUMS[direction]
                drawbacks = entry.determinism != _DETERMINISTIC, size.value > _MODEST_WORKSPACE, rounds_more
                usable.append((drawbacks, _Plan(direction, *asked, entry.algorithm, size.value, operand_bytes)))
        return [plan for _, plan in sorted(usable, key=lambda each: each[0])]

    def _descriptors(self, numbers: tuple[int, ...], kind: str, uses_tf32: bool) -> list[Handle]:
        batch, groups, channels, filters = numbers[:4]
        windows = numbers[4:] if len(numbers) > 8 else (1, 1, 1, 1, *numbers[4:])  # cuDNN takes two axes or three
        sizes, taps, strides, dilations = (windows[at::4] for at in range(4))
        places = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in zip(sizes, taps, strides, dilations)]
        call, rank = self._call, len(sizes)

        def tensor(*shape: int) -> Handle:
            made = call.new("CreateTensorDescriptor")
            call("SetTensorNdDescriptorEx", made, _TENSOR_NHWC, _TYPES[kind], len(shape), _ints(shape))
            return made

        weights, convolution = call.new("CreateFilterDescriptor"), call.new("CreateConvolutionDescriptor")
        shape = _ints([groups * filters, channels, *taps])
        call("SetFilterNdDescriptor", weights, _TYPES[kind], _TENSOR_NHWC, len(shape), shape)
        window, sums = map(_ints, ([0] * rank, strides, dilations)), _TYPES["float32"]
        call("SetConvolutionNdDescriptor", convolution, rank, *window, _CROSS_CORRELATION, sums)
        call("SetConvolutionGroupCount", convolution, groups)
        math = _TENSOR_OP_MATH if kind == "half" else _DEFAULT_MATH if uses_tf32 else _FMA_MATH
        call("SetConvolutionMathType", convolution, math)
        return [
            tensor(batch, groups * channels, *sizes),
            weights,
            convolution,
            tensor(batch, groups * filters, *places),
        ]
