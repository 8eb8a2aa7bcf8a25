"""Weight decay: terms that are added to parameters' gradients before the update."""

from collections.abc import Iterable

from headrace.fluid.framework import Block, Variable, name_scope
from headrace.fluid.missing import missing_names
from headrace.ops.values import ANY_ID
from headrace.program.desc import VarType

__all__ = ["L1Decay", "L1DecayRegularizer", "L2Decay", "L2DecayRegularizer"]


class WeightDecayRegularizer:
    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        """Append to `block` the operators that compute the term for `param`."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param, grad, block)")


class _ScaledDecay(WeightDecayRegularizer):
    def __init__(self, regularization_coeff: float = 0.0) -> None:
        self._regularization_coeff = regularization_coeff

    def _scale(self, x: Variable, into: Variable) -> Variable:
        into.block.append_op("scale", {"X": x}, {"Out": into}, {"scale": self._regularization_coeff})
        return into

    def __str__(self) -> str:
        return f"{type(self).__name__}({self._regularization_coeff})"


class L2DecayRegularizer(_ScaledDecay):
    """Adds the coefficient times the parameter."""

    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        return self._scale(param, into=block.create_var())


class L1DecayRegularizer(_ScaledDecay):
    """Adds the coefficient times the parameter's sign."""

    def __call__(self, param: Variable, grad: Variable, block: Block) -> Variable:
        sign = block.create_var()
        block.append_op("sign", {"X": param}, {"Out": sign})
        return self._scale(sign, into=sign)


def append_regularization_ops(
    parameters_and_grads: Iterable[tuple[Variable, Variable | None]],
    regularization: WeightDecayRegularizer | None = None,
) -> list[tuple[Variable, Variable | None]]:
    """Add each parameter's own decay, or else `regularization`, to its gradient."""
    with name_scope("regularization"):
        return [
            (param, _decayed(param, grad, getattr(param, "regularizer", None) or regularization))
            for param, grad in parameters_and_grads
        ]


def _decayed(param: Variable, grad: Variable | None, regularizer: WeightDecayRegularizer | None) -> Variable | None:
    """A dense gradient is changed in place. A sparse one gives a new variable, which is dense: every row decays.

    In a growing table only the step's rows do.
    """
    if grad is None or regularizer is None:
        return grad
    with grad.block.program._optimized_guard([param, grad]):
        is_growing = param._desc.is_growing_table and grad.type == VarType.SELECTED_ROWS
        term = _for_listed_rows(param, grad, regularizer) if is_growing else regularizer(param, grad, grad.block)
        total = grad.block.create_var(name=f"{grad.name}@NEWGRAD@") if grad.type == VarType.SELECTED_ROWS else grad
        grad.block.append_op("sum", {"X": [grad, term]}, {"Out": total})
    return total


def _for_listed_rows(table: Variable, grad: Variable, regularizer: WeightDecayRegularizer) -> Variable:
    block = grad.block
    values, ids = block.create_var(shape=grad.shape, dtype=table.dtype), block.create_var(shape=[-1], dtype="int64")
    block.append_op("headrace_rows_like", {"W": table, "Like": grad}, {"Values": values, "Rows": ids})
    term = block.create_var(VarType.SELECTED_ROWS, shape=grad.shape, dtype=table.dtype)
    inputs = {"Values": regularizer(values, grad, block), "Rows": ids}
    block.append_op("headrace_join_rows", inputs, {"Out": term}, {"height": ANY_ID})
    return term


L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer

__getattr__ = missing_names("paddle.fluid.regularizer")
