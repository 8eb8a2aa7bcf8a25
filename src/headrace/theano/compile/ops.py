"""Bases for users' Ops."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from headrace.arguments import as_list
from headrace.theano.gof.graph import Apply, Type
from headrace.theano.gof.op import Op
from headrace.theano.problems import problem
from headrace.theano.tensor.var import as_tensor_variable


class ViewOp(Op):
    """The identity. A subclass that changes only the gradient stays compiled."""

    __props__: ClassVar[tuple[str, ...]] = ()

    @property
    def passes_inputs_on(self) -> bool:
        return type(self).perform is ViewOp.perform

    def make_node(self, x: Any) -> Apply:
        x = as_tensor_variable(x)
        return Apply(self, [x], [x.type()])

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        output_storage[0][0] = inputs[0]

    def infer_shape(self, node: Apply, input_shapes: Any) -> Any:
        return input_shapes

    def grad(self, inputs: list[Any], output_grads: list[Any]) -> list[Any]:
        return output_grads

    def _identity(self) -> tuple[Any, ...]:
        """Subclasses keep numbers such as bounds, and seldom list them in `__props__`."""
        return super()._identity() if self.__props__ or not vars(self) else (id(self),)


class DeepCopyOp(ViewOp):
    """No result shares memory with anything else, so a view is as good as a copy."""


view_op, deep_copy_op = ViewOp(), DeepCopyOp()


def register_view_op_c_code(type: Any, code: str, version: Any = ()) -> None:
    """Has no effect."""


def register_deep_copy_op_c_code(typ: Any, code: str, version: Any = ()) -> None:
    """Has no effect."""


class FromFunctionOp(Op):
    """A function of arrays. It has no gradient."""

    def __init__(self, fn: Callable[..., Any], itypes: Any, otypes: Any, infer_shape: Any = None) -> None:
        self._function, self.itypes, self.otypes = fn, itypes, otypes
        if infer_shape is not None:
            self.infer_shape = infer_shape

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        results = self._function(*inputs)
        results = as_list(results)
        if len(results) != len(output_storage):
            raise node.origin.error(f"{self} gave {len(results)} results, but has {len(output_storage)} otypes")
        for cell, result in zip(output_storage, results):
            cell[0] = result

    def __repr__(self) -> str:
        return f"FromFunctionOp{{{getattr(self._function, '__name__', self._function)}}}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a decorator it takes its function's name, by which pickle would look for the function."""
        place = getattr(self._function, "__module__", ""), getattr(self._function, "__name__", "")
        return (load_back, place) if all(place) and load_back(*place, None) is self else super().__reduce_ex__(protocol)


def load_back(module: str, name: str, *default: Any) -> Any:
    return getattr(import_module(module), name, *default)


def as_op(itypes: Any, otypes: Any, infer_shape: Any = None) -> Callable[[Callable[..., Any]], FromFunctionOp]:
    itypes, otypes = (as_list(each) for each in (itypes, otypes))
    if not all(isinstance(each, Type) for each in (*itypes, *otypes)):
        raise problem(TypeError, "itypes and otypes must be lists of types, such as theano.tensor.dmatrix")
    return partial(FromFunctionOp, itypes=itypes, otypes=otypes, infer_shape=infer_shape)
