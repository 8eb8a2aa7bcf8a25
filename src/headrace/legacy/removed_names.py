"""Names that libraries have removed, and what each one meant."""

import builtins
import math
from collections import abc
from collections.abc import Mapping
from operator import attrgetter
from types import ModuleType
from typing import Any


def _asscalar(a: Any) -> Any:
    return a.item()


def _asfarray(a: Any, dtype: Any = float) -> Any:
    import numpy

    return numpy.asarray(a, dtype if numpy.issubdtype(dtype, numpy.inexact) else float)


def _in1d(*args: Any, **options: Any) -> Any:
    import numpy

    return numpy.isin(*args, **options).ravel()


_CONTAINER_KINDS = (
    "Callable",
    "Container",
    "Generator",
    "Hashable",
    "Iterable",
    "Iterator",
    "Mapping",
    "MutableMapping",
    "MutableSequence",
    "MutableSet",
    "Sequence",
    "Set",
    "Sized",
)

# Library, then removed name, then its value. A string is the name that the library has for it today.
REMOVED_NAMES: dict[str, dict[str, object]] = {
    "numpy": {
        "bool": bool,
        "complex": complex,
        "float": float,
        "int": int,
        "long": int,
        "object": object,
        "str": str,
        "unicode": str,
        "bool8": "bool_",
        "cfloat": "complex128",
        "complex_": "complex128",
        "float_": "float64",
        "int0": "intp",
        "longfloat": "longdouble",
        "string_": "bytes_",
        "uint0": "uintp",
        "unicode_": "str_",
        "Inf": "inf",
        "Infinity": "inf",
        "infty": "inf",
        "PINF": "inf",
        "NINF": -math.inf,
        "NAN": "nan",
        "NaN": "nan",
        "NZERO": -0.0,
        "PZERO": 0.0,
        "alltrue": "all",
        "asfarray": _asfarray,
        "asscalar": _asscalar,
        "cumproduct": "cumprod",
        "in1d": _in1d,
        "mat": "asmatrix",
        "math": math,
        "product": "prod",
        "round_": "round",
        "row_stack": "vstack",
        "sometrue": "any",
        "trapz": "trapezoid",
        "AxisError": "exceptions.AxisError",
        "ComplexWarning": "exceptions.ComplexWarning",
        "RankWarning": "exceptions.RankWarning",
        "VisibleDeprecationWarning": "exceptions.VisibleDeprecationWarning",
    },
    "PIL.Image": {"ANTIALIAS": "LANCZOS", "CUBIC": "BICUBIC", "LINEAR": "BILINEAR"},
    "collections": {name: getattr(abc, name) for name in _CONTAINER_KINDS},
    "time": {"clock": "process_time"},
}


def restore(names: Mapping[str, object], library: ModuleType) -> None:
    """Give `library` those of `names` that it lacks."""
    namespace = vars(library)  # `hasattr` would set off the library's warnings about these very names.
    for name, meaning in names.items():
        if name in namespace:
            continue
        try:
            namespace[name] = attrgetter(meaning)(library) if isinstance(meaning, str) else meaning
        except AttributeError:
            continue  # A version that has neither name must still import.
        # `from numpy import *` gave `NaN` and `mat`, but never the names for Python's own types.
        if "__all__" in namespace and not any(meaning is builtin for builtin in vars(builtins).values()):
            namespace["__all__"] = [*namespace["__all__"], name]
