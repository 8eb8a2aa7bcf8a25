"""The public names of `theano.tensor`."""

from types import ModuleType

from headrace.theano.derivatives import Lop, Rop, hessian, jacobian
from headrace.theano.gof.graph import Apply, Constant, Variable
from headrace.theano.gof.op import Op
from headrace.theano.gradient import consider_constant, grad
from headrace.theano.tensor import basic, nnet, signal  # noqa: F401

_MORE = (Apply, Constant, Variable, Op, Lop, Rop, grad, hessian, jacobian)


def fill(package: ModuleType) -> None:
    names = {name: each for name, each in vars(basic).items() if not name.startswith("_") and name != "CONSTRUCTORS"}
    names |= {each.__name__: each for each in _MORE} | {"consider_constant": consider_constant}
    vars(package).update(names, __all__=list(names))
