"""What can be said of a shape or another small tensor of integers before anything is fed."""

from itertools import count
from typing import Any

import numpy as np

from headrace import graph as g
from headrace.errors import Site, user_line
from headrace.graph import Value
from headrace.graph.closed import parameter
from headrace.graph.core import building
from headrace.graph.facts import Facts, recording
from headrace.sizes import Symbol
from headrace.theano.gof.graph import Constant, Variable
from headrace.theano.lowering.nodes import constant_value, trace_node
from headrace.theano.lowering.traced import Traced
from headrace.theano.problems import NotScalarConstantError, problem
from headrace.theano.tensor.var import as_tensor_variable
from headrace.traversal import post_order


def _is_followed(variable: Variable) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, Traced) and variable.type.ndim <= 1


def _sketch(variable: Variable) -> tuple[Value, list[int | None] | None]:
    """Its value, from inputs of unknown sizes, and what is known of its elements."""
    values, numbers = dict[Variable, Value](), count()
    with recording(Facts()), building(Site(user_line(), str(variable))):
        for each in post_order([variable], lambda x: x.owner.inputs if x.owner and _is_shape_like(x) else ()):
            if each.owner and _is_shape_like(each):
                values.update(zip(each.owner.outputs, trace_node(each.owner, [values[x] for x in each.owner.inputs])))
            elif isinstance(each, Constant) and each.type.ndim <= 1:
                values[each] = constant_value(each)
            else:
                shape = tuple(1 if is_one else Symbol(f"s{next(numbers)}") for is_one in each.type.broadcastable)
                values[each] = parameter(shape, each.type.inner_dtype)
        known = g.known_integers(values[variable])
    return values[variable], None if known is None else [size if isinstance(size, int) else None for size in known]


def _is_shape_like(variable: Variable) -> bool:
    return _is_followed(variable) and not variable.type.is_float


def known_integer(variable: Variable) -> int | None:
    """Of a scalar."""
    if isinstance(variable, Constant):
        return int(variable.data)
    return (_sketch(variable)[1] or [None])[0]


def get_vector_length(v: Any) -> int:
    v = as_tensor_variable(v)
    if v.ndim != 1:
        raise problem(TypeError, f"{v} is not a vector, so it has no length that is known beforehand")
    if not isinstance(length := _sketch(v)[0].shape[0], int):
        raise problem(ValueError, f"only the data can tell the length of {v}", "give ndim, or the sizes one by one")
    return length


def get_scalar_constant_value(v: Any) -> Any:
    v = as_tensor_variable(v)
    if isinstance(v, Constant) and v.data.size and (v.data == v.data.flat[0]).all():
        return np.array(v.data.flat[0])
    if v.ndim or v.type.is_float or (known := known_integer(v)) is None:
        raise problem(NotScalarConstantError, f"{v} is not a constant")
    return np.array(known, v.dtype)
