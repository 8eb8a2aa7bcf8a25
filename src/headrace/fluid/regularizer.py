"""Weight decay: terms that are added to parameters' gradients before the update."""

from collections.abc import Iterable

from headrace.fluid.framework import Block, Variable, name_scope
from headrace.fluid.missing import missing_names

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
    """Add each parameter's own decay, or else `regularization`, to its gradient in place."""
    pairs = list(parameters_and_grads)
    with name_scope("regularization"):
        for param, grad in pairs:
            regularizer = getattr(param, "regularizer", None) or regularization
            if grad is not None and regularizer is not None:
                with grad.block.program._optimized_guard([param, grad]):
                    term = regularizer(param, grad, grad.block)
                    grad.block.append_op("sum", {"X": [grad, term]}, {"Out": grad})
    return pairs


L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer

__getattr__ = missing_names("paddle.fluid.regularizer")
