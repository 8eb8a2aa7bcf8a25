"""Weight decay that bypasses the optimizer's scaling of gradients, as in AdamW."""

from collections.abc import Callable
from typing import Any

from headrace.errors import user_line
from headrace.fluid import layers
from headrace.fluid.clip import Gradients
from headrace.fluid.framework import Operator, Variable, name_scope
from headrace.fluid.missing import missing_names
from headrace.fluid.optimizer.base import Optimizer, as_number
from headrace.fluid.submodules import stand_for_submodules

__all__ = ["extend_with_decoupled_weight_decay"]


class DecoupledWeightDecay(Optimizer):
    """Goes before an optimizer among the bases of a class."""

    def __init__(
        self, weight_decay: float | Variable, apply_decay_param_fun: Callable[[str], bool] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._coeff = weight_decay if isinstance(weight_decay, Variable) else as_number(weight_decay, "weight_decay")
        self._decays = apply_decay_param_fun or (lambda name: True)

    def apply_gradients(self, params_grads: Gradients) -> list[Operator]:
        """Shrink the parameters, and then update them."""
        pairs = list(params_grads)
        for param, grad in pairs:
            if grad is not None and self._decays(param.name):
                with param.block.program._optimized_guard([param, grad]), name_scope("weight_decay"):
                    layers.assign(layers.elementwise_sub(param, param * self._coeff), param)
        return super().apply_gradients(pairs)


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[DecoupledWeightDecay]:
    """A class of optimizers that take `weight_decay` of each parameter away before each update.

    It takes `weight_decay`, a test `apply_decay_param_fun` of a parameter's name, and the keywords of `base_optimizer`.

    Unlike Fluid, which silently decays nothing unless its own `minimize` is called, `apply_gradients` decays too.
    """
    if not (isinstance(base_optimizer, type) and issubclass(base_optimizer, Optimizer)):
        raise TypeError(f"{user_line()}: base_optimizer must be a class such as Adam, got {base_optimizer!r}")
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecay, base_optimizer), {})


__getattr__ = missing_names("paddle.fluid.contrib.extend_optimizer")
stand_for_submodules(__name__, "extend_optimizer_with_weight_decay")
