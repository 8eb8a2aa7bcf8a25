"""Calls that libraries no longer take, and that restoring a name cannot mend: the name is there, or is a method."""

import os
import sys
from collections.abc import Callable, Container, Iterator, Set, ValuesView
from functools import partial
from types import ModuleType
from typing import Any

_Function = Callable[..., Any]


def _to_array(name: str, numpy: Any, /, *args: Any, **options: Any) -> Any:
    """Rows of uneven length made an array of objects, and `copy=False` still copied if it had to."""
    if options.get("copy") is False and not numpy.__version__.startswith("1."):
        options["copy"] = None
    try:
        return getattr(numpy, name)(*args, **options)
    except ValueError as error:
        if "inhomogeneous" not in str(error) or len(args) > 1 or options.get("dtype") is not None:
            raise
    return getattr(numpy, name)(*args, **{**options, "dtype": object})


def _fromstring(numpy: Any, string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    if sep:
        return numpy.fromstring(string, dtype, count, sep=sep)
    return numpy.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()


def _reshape(numpy: Any, /, *args: Any, **options: Any) -> Any:
    if "newshape" in options:
        args = (*(args or [options.pop("a")]), options.pop("newshape"))
    return _with_whole_sizes("reshape", slice(1, 2), numpy, *args, **options)


def _with_whole_sizes(name: str, places: slice, owner: Any, /, *args: Any, **options: Any) -> Any:
    """Until NumPy 1.12 a size could be a float, as `np.ceil` and `np.sqrt` give."""
    try:
        return getattr(owner, name)(*args, **options)
    except TypeError:
        pass  # Raised again below, unless a float was the cause.
    mended = list(args)
    mended[places] = map(_whole, args[places])
    options.update({key: _whole(options[key]) for key in options.keys() & {"M", "N", "num", "shape", "size"}})
    return getattr(owner, name)(*mended, **options)


def _whole(size: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(size, numpy.ndarray | numpy.floating):
        size = size.tolist()
    if isinstance(size, tuple | list):
        return tuple(map(_whole, size))
    return int(size) if isinstance(size, float) and size.is_integer() else size


def _stack(name: str, numpy: Any, /, *args: Any, **options: Any) -> Any:
    if args and isinstance(args[0], Iterator | ValuesView):
        args = (list(args[0]), *args[1:])
    return getattr(numpy, name)(*args, **options)


def _save(name: str, numpy: Any, /, *args: Any, **options: Any) -> Any:
    """A list of a model's weights is ragged."""

    def saved(value: Any) -> Any:
        return _to_array("asanyarray", numpy, value) if isinstance(value, list | tuple) else value

    return getattr(numpy, name)(*map(saved, args), **{key: saved(value) for key, value in options.items()})


def _load(numpy: Any, /, *args: Any, **options: Any) -> Any:
    """Until NumPy 1.16.3, what `np.save` had pickled was loaded without asking."""
    if len(args) < 3:
        options.setdefault("allow_pickle", True)
    return numpy.load(*args, **options)


def _open_hdf5(h5py: Any, /, *args: Any, **options: Any) -> Any:
    """h5py 2 created a missing file. One that exists stays read-only, or its lock would shut other readers out."""
    if len(args) == 1 and not options and isinstance(args[0], str | os.PathLike) and not os.path.exists(args[0]):
        options["mode"] = "a"
    return h5py.File(*args, **options)


def _rescale(transform: Any, image: Any, *args: Any, **options: Any) -> Any:
    """Until scikit-image 0.16 a third axis was taken for colours, and until 0.19 `multichannel` said so."""
    shape: Any = getattr(image, "shape", ())
    has_colours = options.pop("multichannel", None)
    if has_colours or (has_colours is None and len(shape) == 3 and shape[-1] <= 4):
        options.setdefault("channel_axis", -1)
    return transform.rescale(image, *args, **options)


def _with_method(name: str, numpy: Any, /, *args: Any, interpolation: str, **options: Any) -> Any:
    return getattr(numpy, name)(*args, method=interpolation, **options)


def _with_loader(name: str, yaml: Any, /, stream: Any, *args: Any, **options: Any) -> Any:
    """PyYAML 5 chose FullLoader, which builds no arbitrary objects."""
    if not args and hasattr(yaml, "FullLoader"):
        options.setdefault("Loader", yaml.FullLoader)
    return getattr(yaml, name)(stream, *args, **options)


def _sample(random: Any, population: Any, *args: Any, **options: Any) -> Any:
    return random.sample(tuple(population) if isinstance(population, Set | dict) else population, *args, **options)


def _with_whole_bounds(name: str, random: Any, /, *bounds: Any, **options: Any) -> Any:
    whole = [int(each) if isinstance(each, float) and each.is_integer() else each for each in bounds]
    return getattr(random, name)(*whole, **options)


def _tobytes(array: Any, *args: Any, **options: Any) -> Any:
    return array.tobytes(*args, **options)


def _ptp(array: Any, *args: Any, **options: Any) -> Any:
    return sys.modules["numpy"].ptp(array, *args, **options)


def _textsize(draw: Any, *args: Any, **options: Any) -> Any:
    return draw.textbbox((0, 0), *args, **options)[2:]


def _getsize(font: Any, *args: Any, **options: Any) -> Any:
    return font.getbbox(*args, **options)[2:]


def _sized(**places: slice) -> dict[str, _Function]:
    """Rows for functions that take sizes, each with the positions of those arguments."""
    return {name: partial(_with_whole_sizes, name, place) for name, place in places.items()}


_FIRST, _THIRD, _ALL = slice(1), slice(2, 3), slice(None)

# A module or class, then the name that is called on it, then a function of that owner and the call's arguments.
_OLD_CALLS: dict[str, dict[str, _Function]] = {
    "numpy": {
        "fromstring": _fromstring,
        "load": _load,
        "reshape": _reshape,
        **_sized(empty=_FIRST, eye=slice(2), full=_FIRST, linspace=_THIRD, ones=_FIRST, zeros=_FIRST),
        **{name: partial(_save, name) for name in ("save", "savez", "savez_compressed")},
        **{name: partial(_stack, name) for name in ("column_stack", "dstack", "hstack", "stack", "vstack")},
        **{name: partial(_to_array, name) for name in ("array", "asanyarray", "asarray")},
        **{name: partial(_with_method, name) for name in ("percentile", "quantile")},
    },
    "numpy.generic": {"tostring": _tobytes},
    "numpy.ndarray": {"ptp": _ptp, "tostring": _tobytes},
    "numpy.random": _sized(choice=slice(1, 2), normal=_THIRD, rand=_ALL, randint=_THIRD, randn=_ALL, uniform=_THIRD),
    "h5py": {"File": _open_hdf5},
    "skimage.transform": {"rescale": _rescale},
    "array.array": {"tostring": _tobytes},
    "random": {"sample": _sample, **{name: partial(_with_whole_bounds, name) for name in ("randint", "randrange")}},
    "threading.Thread": {"isAlive": lambda thread: thread.is_alive()},
    "xml.etree.ElementTree.Element": {"getchildren": list, "getiterator": lambda node, tag=None: list(node.iter(tag))},
    "yaml": {name: partial(_with_loader, name) for name in ("load", "load_all")},
    "PIL.ImageDraw.ImageDraw": {"textsize": _textsize},
    "PIL.ImageFont.FreeTypeFont": {"getsize": _getsize},
    "PIL.ImageFont.ImageFont": {"getsize": _getsize},
}
_LIBRARIES_WITH = {
    name: [library for library in _OLD_CALLS if name in _OLD_CALLS[library]]
    for calls in _OLD_CALLS.values()
    for name in calls
}
_OLD_ONLY_WITH_KEYWORD = {"percentile": "interpolation", "quantile": "interpolation"}
SURELY_OLD = frozenset({"fromstring", "getchildren", "getiterator", "isAlive", "textsize", "tostring"})
"""The others are called by today's code too."""


def may_be_old(name: str, keywords: Container[str | None]) -> bool:
    """Whether a call of that name, with those keywords, should go through `old_call`."""
    return _OLD_ONLY_WITH_KEYWORD[name] in keywords if name in _OLD_ONLY_WITH_KEYWORD else name in _LIBRARIES_WITH


def old_call(owner: Any, name: str) -> Any:
    """`owner.name`, taking the arguments that it once did. Of the methods that exist, only `reshape` is replaced."""
    kinds: list[str]
    if type(owner) is ModuleType:
        kinds = [owner.__name__]
    elif name == "reshape" and type(owner) is getattr(sys.modules.get("numpy"), "ndarray", None):
        return partial(_with_whole_sizes, name, _ALL, owner)
    else:
        try:
            return getattr(owner, name)
        except AttributeError:
            bases = (owner if isinstance(owner, type) else type(owner)).__mro__
            kinds = [f"{kind.__module__}.{kind.__qualname__}" for kind in bases]
    for kind in kinds:
        if (function := _OLD_CALLS.get(kind, {}).get(name)) is not None:
            return function if isinstance(owner, type) else partial(function, owner)
    return getattr(owner, name)


def old_function(function: Any, name: str) -> Any:
    """`old_call` for a bare name, as `from numpy import *` gives. Any other function of that name is left alone."""
    for library in _LIBRARIES_WITH.get(name, ()):
        module = sys.modules.get(library)
        if module is not None and getattr(module, name, None) is function:
            return partial(_OLD_CALLS[library][name], module)
    return function
