"""Matmuls by cuBLASLt. The numbers are those of `cublasLt.h`, `cublas_api.h` and `library_types.h`."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import lru_cache, partial
from typing import Any

from headrace.backends.cuda.bindings import Handle, Library
from headrace.backends.library_calls import Operand
from headrace.errors import ProgramError

_TYPES = {"float32": 0, "float64": 1, "half": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_BATCH_COUNT, _STRIDED_BATCH_OFFSET = 5, 6
_TRANSA, _TRANSB = 3, 4
_MAX_WORKSPACE_BYTES, _MIN_ALIGNMENT_A_BYTES = 1, 5
"""Those for B, C and D follow."""

_WORKSPACE_BYTES = 32 << 20
"""What NVIDIA recommends for Hopper."""


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class Blas:
    def __init__(self, stream: int, workspace: Callable[[int], Any]) -> None:
        """`workspace` gives memory of at least some size, which only that stream uses."""
        self._stream, self._workspace = c_void_p(stream), workspace
        self._call = Library("cublasLt", "GetStatusString")
        self._call("Create", byref(handle := Handle()))
        self._handle, self._plan = handle, lru_cache(4096)(self._new_plan)

    def matmul(self, operands: Sequence[Operand], numbers: tuple[int, ...], uses_tf32: bool) -> Callable[[], None]:
        """cuBLAS is column-major, so it gets the product of the transposes: our second factor is its A."""
        b, a, d = operands
        alignments = tuple(min(each.address & -each.address, 256) for each in (a, b, d, d))
        description, layouts, chosen = self._plan(numbers, a.kind, d.kind, uses_tf32, alignments)
        scalar = ctypes.c_double if d.kind == "float64" else ctypes.c_float
        matrices = [x for each, layout in zip((a, b, d, d), layouts) for x in (c_void_p(each.address), layout)]
        arguments = description, byref(scalar(1)), *matrices[:4], byref(scalar(0)), *matrices[4:], byref(chosen)
        workspace = self._workspace(_WORKSPACE_BYTES), c_size_t(_WORKSPACE_BYTES)
        return partial(self._call, "Matmul", self._handle, *arguments, *workspace, self._stream)

    def _new_plan(
        self, numbers: tuple[int, ...], kind: str, result_kind: str, uses_tf32: bool, alignments: tuple[int, ...]
    ) -> tuple[Handle, list[Handle], _Heuristic]:
        batch, rows, columns, terms, b_along_terms, *b_strides, a_along_terms, a_line, a_batch = numbers
        compute = _COMPUTE_32F_FAST_TF32 if uses_tf32 and kind == "float32" else _COMPUTE_32F
        description = self._call.new(
            "MatmulDescCreate", _COMPUTE_64F if kind == "float64" else compute, _TYPES[result_kind]
        )
        self._set("MatmulDesc", description, _TRANSA, c_int32(a_along_terms))
        self._set("MatmulDesc", description, _TRANSB, c_int32(not b_along_terms))

        def layout(kind: str, shape: tuple[int, int], line: int, batch_stride: int) -> Handle:
            made = self._call.new("MatrixLayoutCreate", _TYPES[kind], *map(c_uint64, shape), c_int64(line))
            self._set("MatrixLayout", made, _BATCH_COUNT, c_int32(batch))
            self._set("MatrixLayout", made, _STRIDED_BATCH_OFFSET, c_int64(batch_stride))
            return made

        result = layout(result_kind, (columns, rows), columns, columns * rows)
        layouts = [
            layout(kind, (terms, columns) if a_along_terms else (columns, terms), a_line, a_batch),
            layout(kind, (terms, rows) if b_along_terms else (rows, terms), *b_strides),
            result,
            result,
        ]
        preference, chosen, found = self._call.new("MatmulPreferenceCreate"), _Heuristic(), c_int()
        self._set("MatmulPreference", preference, _MAX_WORKSPACE_BYTES, c_uint64(_WORKSPACE_BYTES))
        for attribute, alignment in enumerate(alignments, _MIN_ALIGNMENT_A_BYTES):
            self._set("MatmulPreference", preference, attribute, c_uint32(alignment))
        asked = self._handle, description, *layouts, preference
        self._call("MatmulAlgoGetHeuristic", *asked, 1, byref(chosen), byref(found))
        if not found.value:
            raise ProgramError(f"cuBLASLt has no algorithm for {batch} products of {rows}x{terms} by {terms}x{columns}")
        return description, layouts, chosen

    def _set(self, kind: str, handle: Handle, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", handle, attribute, byref(value), c_size_t(ctypes.sizeof(value)))
