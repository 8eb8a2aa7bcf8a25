"""Layers that users write in Python."""

from importlib import import_module

from headrace.caffe.definitions import MANY, layer_type
from headrace.caffe.layer import Layer
from headrace.errors import OperandError
from headrace.program.caffe.schema import Message


@layer_type("Python", bottoms=(0, MANY), tops=(0, MANY))
class _UsersLayer(Layer):
    """Making one gives an instance of the user's class instead."""

    def __new__(cls, spec: Message) -> Layer:  # type: ignore[misc]
        given = spec.python_param
        if not (given.module and given.layer):
            raise OperandError("needs a module and a layer in its python_param")
        try:
            module = import_module(given.module)
        except ModuleNotFoundError as error:
            if not f"{given.module}.".startswith(f"{error.name}."):
                raise
            raise OperandError(str(error), "add its folder to PYTHONPATH") from None
        kind = getattr(module, given.layer, None)
        if not (isinstance(kind, type) and issubclass(kind, Layer)):
            raise OperandError(f"{given.module} has no subclass of caffe.Layer called {given.layer!r}")
        layer = kind(spec)
        # The second is the spelling of 2015, which Faster R-CNN's layers use.
        vars(layer).update(param_str=given.param_str, param_str_=given.param_str)
        return layer
