"""The public names of `theano.tensor`."""

from importlib import import_module
from types import ModuleType
from typing import Any

from headrace.theano import scalar
from headrace.theano.derivatives import Lop, Rop, hessian, jacobian
from headrace.theano.gof.graph import Apply, Constant, Variable
from headrace.theano.gof.op import Op
from headrace.theano.gradient import consider_constant, grad
from headrace.theano.missing import missing_names
from headrace.theano.tensor import basic, fft, nlinalg, nnet, signal, slinalg, xlogx  # noqa: F401
from headrace.theano.tensor.var import PlainTensorVariable

_MORE = (Apply, Constant, Variable, Op, Lop, Rop, grad, hessian, jacobian)
_MODULES = ("basic", "elemwise", "extra_ops", "fft", "nlinalg", "nnet", "opt", "signal", "slinalg", "xlogx")
_RANKS = ("scalar", "vector", "matrix", "row", "col", *(f"tensor{rank}" for rank in range(3, 8)))
_COMPLEX = ("angle", "complex", "complex_from_polar", "conj", "imag", "real", *(c + x for c in "cz" for x in _RANKS))


def _missing(name: str) -> Any:
    if name in ("verify_grad", "numeric_grad"):
        return getattr(import_module("headrace.theano.gradient"), name)
    if name in _COMPLEX:
        raise AttributeError(f"module 'theano.tensor' has no attribute {name!r}: complex numbers are not supported")
    return missing_names(import_module("headrace.theano.tensor"))(name)


def fill(package: ModuleType) -> None:
    names = {name: each for name, each in vars(basic).items() if not name.startswith("_") and name != "CONSTRUCTORS"}
    names |= {each.__name__: each for each in _MORE} | {"consider_constant": consider_constant, "scal": scalar}
    names["TensorVariable"] = PlainTensorVariable
    vars(package).update(names, __all__=[*names, *_MODULES], __getattr__=_missing)
