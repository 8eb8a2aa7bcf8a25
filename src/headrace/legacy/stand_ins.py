"""Removed functions of a few lines each. Every one imports its library when it is called."""

import sys
from collections import namedtuple
from types import ModuleType
from typing import Any

ArgSpec = namedtuple("ArgSpec", ["args", "varargs", "keywords", "defaults"])


class Casts:
    """`np.cast[dtype](value)`, which gives a new array even for a number."""

    def __getitem__(self, dtype: Any) -> Any:
        import numpy

        kind = numpy.dtype(dtype).type
        return lambda x: numpy.asarray(x).astype(kind)


def alen(a: Any) -> int:
    try:
        return len(a)
    except TypeError:
        return 1


def asscalar(a: Any) -> Any:
    return a.item()


def asfarray(a: Any, dtype: Any = float) -> Any:
    import numpy

    return numpy.asarray(a, dtype if numpy.issubdtype(dtype, numpy.inexact) else float)


def in1d(*args: Any, **options: Any) -> Any:
    import numpy

    return numpy.isin(*args, **options).ravel()


def getargspec(func: Any) -> ArgSpec:
    import inspect

    full = inspect.getfullargspec(func)
    if full.kwonlyargs:
        raise ValueError(f"getargspec cannot describe the keyword-only {full.kwonlyargs}: use inspect.signature")
    return ArgSpec(*full[:4])


def gcd(a: Any, b: Any) -> Any:
    """Unlike `math.gcd`, this takes floats and fractions, and has the sign of `b`."""
    return gcd(b, a % b) if b else a


def load_source(name: str, pathname: str, file: Any = None) -> ModuleType:
    from importlib.util import module_from_spec, spec_from_file_location

    from headrace.legacy.importing import RewritingLoader

    if file is not None:
        raise TypeError("imp.load_source does not take `file` here: give only the path")
    loader = RewritingLoader(name, pathname)
    spec = spec_from_file_location(name, pathname, loader=loader)
    assert spec is not None
    is_new = name not in sys.modules
    module = sys.modules.setdefault(name, module_from_spec(spec))  # A second load runs in the first one's module.
    module.__file__ = pathname
    try:
        loader.exec_module(module)
    except BaseException:
        if is_new:
            del sys.modules[name]
        raise
    return module


def dataset_value(dataset: Any) -> Any:
    """h5py 2 decoded the text that was stored as UTF-8 of any length."""
    is_text = (dataset.dtype.metadata or {}).get("vlen") is str
    return (dataset.asstr() if is_text else dataset)[()]


def hold(b: Any = None) -> None:
    """Axes now always keep what was drawn on them."""
    if not b:
        raise ValueError(f"plt.hold({b}) cannot be imitated: call plt.cla() before each plot that should replace one")


def box_points(box: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, sys.modules["cv2"].boxPoints(box).tolist()))
