"""Nets written in Python: `layers.ReLU(x)` describes a layer, and `to_proto` gives the NetParameter."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from headrace.caffe.keywords import assign_proto, param_name_dict, set_layer_keyword
from headrace.errors import blame, user_line
from headrace.program.caffe.schema import Message, pb

__all__ = [
    "Function",
    "Layers",
    "NetSpec",
    "Parameters",
    "Top",
    "assign_proto",
    "layers",
    "param_name_dict",
    "params",
    "to_proto",
]


class Top:
    """Output number `n` of the layer `fn`."""

    def __init__(self, fn: "Function", n: int) -> None:
        self.fn, self.n = fn, n

    def to_proto(self) -> Message:
        return to_proto(self)


class Function:
    """A layer. Its `params` are read when the net is written, so they may be changed until then."""

    def __init__(self, type_name: str, inputs: Sequence[Top], params: dict[str, Any]) -> None:
        for position, given in enumerate(inputs):
            if not isinstance(given, Top):
                raise TypeError(f"{type_name} input {position} is not a Top (type is {type(given)})")
        self.type_name, self.inputs, self.params = type_name, inputs, params
        self.ntop: int = params.pop("ntop", 1)
        self.in_place: bool = params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(self.ntop))
        self._origin = user_line()


class _NoSuchTop(AttributeError, KeyError):
    """Caffe raises KeyError, and `hasattr`, `copy` and `pickle` need AttributeError."""


class NetSpec:
    """Names blobs and layers after the attributes, or items, that they are assigned to."""

    tops: OrderedDict[str, Any]

    def __init__(self) -> None:
        vars(self)["tops"] = OrderedDict()

    def __getitem__(self, name: str) -> Any:
        if name not in vars(self).get("tops", ()):  # a copy has none at first
            raise _NoSuchTop(f"the NetSpec has no top {name!r}")
        return self.tops[name]

    def __setitem__(self, name: str, value: Top | Function) -> None:
        self.tops[name] = value

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: Top | Function) -> None:
        self[name] = value

    def to_proto(self) -> Message:
        """The net of all that was assigned, and all that it needs."""
        ends = [_function(value, f"the NetSpec's {name!r}") for name, value in self.tops.items()]
        return _written(ends, {value: name for name, value in self.tops.items()})


def to_proto(*tops: Top | Function) -> Message:
    """The net that computes these. Blobs and layers get names such as Convolution1."""
    return _written([_function(top, "an argument of to_proto") for top in tops], {})


def _function(value: object, subject: str) -> Function:
    if not isinstance(value, Top | Function):
        hint = "a layer with several tops needs a name for each" if isinstance(value, tuple) else ""
        raise user_line().error(f"{subject} is a {type(value).__name__}, and not a layer's top", hint)
    return value.fn if isinstance(value, Top) else value


def _written(ends: Iterable[Function], names: dict[Top | Function, str]) -> Message:
    net, counts = pb.NetParameter(), Counter[str]()
    blobs: dict[Function, Sequence[str]] = {}

    def name(part: Top | Function, kind: str) -> str:
        if part not in names:
            counts[kind] += 1
            names[part] = f"{kind}{counts[kind]}"
        return names[part]

    for fn in _in_order(ends):
        bottoms = [blobs[each.fn][each.n] for each in fn.inputs]
        if fn.in_place and len(bottoms) < fn.ntop:
            raise fn._origin.error(f"{fn.type_name}: in_place needs a bottom for each top")
        tops = bottoms if fn.in_place else [name(top, fn.type_name) for top in fn.tops]
        title = name(fn.tops[0] if fn.tops and fn not in names else fn, fn.type_name)
        layer = net.layer.add(name=title, type=fn.type_name, bottom=bottoms, top=tops)
        with blame(fn._origin, fn.type_name):
            for keyword, value in fn.params.items():
                set_layer_keyword(layer, fn.type_name, keyword, value)
        blobs[fn] = layer.top
    return net


def _in_order(ends: Iterable[Function]) -> Iterator[Function]:
    """Each once, after its inputs. A net may be deeper than Python's stack."""
    seen: set[Function] = set()
    stack = [(fn, False) for fn in ends][::-1]
    while stack:
        fn, is_ready = stack.pop()
        if is_ready:
            yield fn
        elif fn not in seen:
            seen.add(fn)
            stack += [(fn, True), *((each.fn, False) for each in reversed(fn.inputs))]


class Layers:
    """Any attribute is a type of layer. Calling it gives its top, a tuple of several, or with `ntop=0` the layer."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        if type_name.startswith("_"):  # `inspect`, `copy` and notebooks ask for such names
            raise AttributeError(type_name)

        def describe(*bottoms: Top, **keywords: Any) -> Top | tuple[Top, ...] | Function:
            fn = Function(type_name, bottoms, keywords)
            return fn.tops[0] if len(fn.tops) == 1 else fn.tops or fn

        return describe


class Parameters:
    """`params.Pooling.MAX` is `caffe_pb2.PoolingParameter.MAX`."""

    def __getattr__(self, name: str) -> Any:
        messages: Mapping[str, Message] = vars(pb)
        if f"{name}Parameter" not in messages:
            raise AttributeError(f"params has no {name}, since Caffe has no message {name}Parameter")
        return messages[f"{name}Parameter"]


layers, params = Layers(), Parameters()
