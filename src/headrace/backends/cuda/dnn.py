"""Convolutions and their filters' gradients by cuDNN. The numbers are those of `cudnn_graph.h` and `cudnn_cnn.h`."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import lru_cache, partial
from typing import Any, NamedTuple

from headrace.backends.cuda.bindings import Handle, Library
from headrace.backends.library_calls import Operand
from headrace.errors import ProgramError

_TYPES = {"float32": 0, "float64": 1, "half": 9}
_TENSOR_NHWC, _CROSS_CORRELATION, _DETERMINISTIC = 1, 1, 1
_DEFAULT_MATH, _TENSOR_OP_MATH, _FMA_MATH = 0, 1, 3
"""The default allows TF32."""

_MOST_ALGORITHMS = 16
_MODEST_WORKSPACE = 1 << 30


class _Performance(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_int),
        ("status", c_int),
        ("time", ctypes.c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("math", c_int),
        ("reserved", c_int * 3),
    )


class _Plan(NamedTuple):
    first: Handle
    second: Handle
    convolution: Handle
    result: Handle
    algorithm: int
    workspace_bytes: int


def _ints(values: Sequence[int]) -> Any:
    return (c_int * len(values))(*values)


class Dnn:
    def __init__(self, stream: int, workspace: Callable[[int], Any]) -> None:
        """`workspace` gives memory of at least some size, which only that stream uses."""
        self._workspace, self._call = workspace, Library("cudnn", "GetErrorString")
        self._call("Create", byref(handle := Handle()))
        self._call("SetStream", handle, c_void_p(stream))
        self._handle, self._plan = handle, lru_cache(4096)(self._new_plan)

    def convolution(
        self, direction: str, operands: Sequence[Operand], numbers: tuple[int, ...], uses_tf32: bool
    ) -> Callable[[], None]:
        """`direction` is Forward or BackwardFilter, whose functions take their arguments in the same order."""
        first, second, result = (c_void_p(each.address) for each in operands)
        plan = self._plan(direction, numbers, kind := operands[0].kind, uses_tf32)
        scalar = ctypes.c_double if kind == "float64" else ctypes.c_float
        workspace = self._workspace(plan.workspace_bytes), c_size_t(plan.workspace_bytes)
        read = byref(scalar(1)), plan.first, first, plan.second, second, plan.convolution, plan.algorithm
        written = byref(scalar(0)), plan.result, result
        return partial(self._call, f"Convolution{direction}", self._handle, *read, *workspace, *written)

    def _new_plan(self, direction: str, numbers: tuple[int, ...], kind: str, uses_tf32: bool) -> _Plan:
        image, filters, convolution, maps = self._descriptors(numbers, kind, uses_tf32)
        asked = (image, filters, convolution, maps) if direction == "Forward" else (image, maps, convolution, filters)
        ranked, count = (_Performance * _MOST_ALGORITHMS)(), c_int()
        self._call(f"GetConvolution{direction}Algorithm_v7", self._handle, *asked, len(ranked), byref(count), ranked)

        # The ranking is for any kind of arithmetic. Asking for the workspace tells whether one works with ours.
        usable, size = [], c_size_t()
        for each in (each for each in ranked[: count.value] if not each.status):
            function = f"GetConvolution{direction}WorkspaceSize"
            if not self._call.status(function, self._handle, *asked, each.algorithm, byref(size)):
                drawbacks = each.determinism != _DETERMINISTIC, size.value > _MODEST_WORKSPACE
                usable.append((drawbacks, _Plan(*asked, each.algorithm, size.value)))
        if not usable:
            raise ProgramError(f"cuDNN has no algorithm for a convolution of {kind} with the sizes {numbers}")
        return min(usable, key=lambda each: each[0])[1]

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
        window, sums = map(_ints, ([0] * rank, strides, dilations)), _TYPES["float32" if kind == "half" else kind]
        call("SetConvolutionNdDescriptor", convolution, rank, *window, _CROSS_CORRELATION, sums)
        call("SetConvolutionGroupCount", convolution, groups)
        exact = _FMA_MATH if kind == "float32" and not uses_tf32 else _DEFAULT_MATH
        call("SetConvolutionMathType", convolution, _TENSOR_OP_MATH if kind == "half" else exact)
        return [
            tensor(batch, groups * channels, *sizes),
            weights,
            convolution,
            tensor(batch, groups * filters, *places),
        ]
