"""What an operator will give, found before anything is fed."""

from collections.abc import Sequence
from itertools import count

from headrace.custom.host_calls import Spec
from headrace.custom.operators import CustomOperator
from headrace.errors import OperandError, Site, user_line
from headrace.graph import Value
from headrace.graph.closed import parameter
from headrace.graph.core import building
from headrace.graph.facts import Facts, UnknownSize, recording
from headrace.ops.user_defined import decoded
from headrace.sizes import Symbol


def sketch(operator: CustomOperator, specs: Sequence[Spec], attributes: str) -> tuple[list[Value], list[Value]]:
    """Stand-ins for inputs whose unknown sizes are -1, and the outputs that follow."""
    symbols = (Symbol(f"size{number}") for number in count())
    with recording(Facts()), building(Site(user_line(), operator.name)):
        inputs = [parameter(tuple(next(symbols) if size < 0 else size for size in x.shape), x.dtype) for x in specs]
        try:
            return inputs, operator.trace(inputs, decoded(attributes))
        except UnknownSize:
            raise OperandError("uses an operator that needs a constant where its inputs' sizes vary") from None
