"""Applying an operator to Theano's variables."""

from collections.abc import Sequence
from typing import Any

from headrace.custom.host_calls import Spec
from headrace.custom.operators import CustomOperator
from headrace.custom.sketching import sketch
from headrace.graph import Value
from headrace.ops.user_defined import decoded, unrepeatable_key
from headrace.theano.gof.graph import Apply, Variable
from headrace.theano.gof.op import Native
from headrace.theano.tensor.type import TensorType
from headrace.theano.tensor.var import as_tensor_variable


class Custom(Native):
    def __init__(self, operator: CustomOperator, attributes: str) -> None:
        self.operator, self.attributes = operator, attributes

    @property
    def key(self) -> str:
        return unrepeatable_key()

    def make_node(self, *inputs: Any) -> Apply:
        given = list(map(as_tensor_variable, inputs))
        specs = [Spec([1 if is_one else -1 for is_one in x.type.broadcastable], x.type.inner_dtype) for x in given]
        _, results = sketch(self.operator, specs, self.attributes)
        return Apply(self, given, [TensorType(y.dtype, [size == 1 for size in y.shape])() for y in results])

    def trace(self, node: Apply, *inputs: Value) -> Sequence[Value]:
        return self.operator.trace(inputs, decoded(self.attributes))

    def _identity(self) -> tuple[Any, ...]:
        return self.operator, self.attributes

    def __repr__(self) -> str:
        return self.operator.name


def make_outputs(operator: CustomOperator, inputs: Sequence[Any], attributes: str) -> Sequence[Variable]:
    return Custom(operator, attributes).make_node(*inputs).outputs
