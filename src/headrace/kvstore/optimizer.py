"""MXNet's optimizers: their settings and states. `rules.py` has their arithmetic."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from headrace.errors import user_line
from headrace.kvstore.arguments import Key
from headrace.kvstore.arrays import NDArray


class Optimizer:
    """A subclass defines `update`, and `create_state` if it has any."""

    opt_registry: ClassVar[dict[str, type["Optimizer"]]] = {}

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Key, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: None = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: None = None,
    ) -> None:
        if sym is not None or param_dict:
            raise user_line().error("sym and param_dict are not supported", "use set_lr_mult and set_wd_mult")
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr, self.lr_scheduler = 0.01 if learning_rate is None else learning_rate, lr_scheduler
        if lr_scheduler is not None and learning_rate is not None:
            lr_scheduler.base_lr = learning_rate
        self.num_update = self.begin_num_update = begin_num_update
        self.multi_precision, self.idx2name = multi_precision, dict(param_idx2name or {})
        self._index_update_count: dict[Key, int] = {}
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: Any) -> Any:
        Optimizer.opt_registry[klass.__name__.lower()] = klass
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        if name.lower() not in Optimizer.opt_registry:
            raise user_line().error(f"there is no optimizer {name!r}", f"use {', '.join(Optimizer.opt_registry)}")
        return Optimizer.opt_registry[name.lower()](**kwargs)

    @property
    def learning_rate(self) -> float:
        return self.lr if self.lr_scheduler is None else float(self.lr_scheduler(self.num_update))

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise user_line().error("the learning rate cannot be set, since lr_scheduler decides it")
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Key, float]) -> None:
        self.lr_mult = dict(args_lr_mult)

    def set_wd_mult(self, args_wd_mult: Mapping[Key, float]) -> None:
        """Of the names in `param_idx2name`, only weights and gammas decay unless this says otherwise."""
        spared = [name for name in self.idx2name.values() if not name.endswith(("_weight", "_gamma"))]
        self.wd_mult: dict[Key, float] = {**dict.fromkeys(spared, 0.0), **args_wd_mult}

    def create_state(self, index: Key, weight: NDArray) -> Any:
        return None

    def update(self, index: Key, weight: NDArray, grad: NDArray, state: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def _update_count(self, index: Key) -> None:
        count = self._index_update_count[index] = self._index_update_count.get(index, self.begin_num_update) + 1
        self.num_update = max(self.num_update, count)

    def _get_lr(self, index: Key) -> float:
        return self.learning_rate * self.lr_mult.get(index, self.lr_mult.get(self.idx2name.get(index, index), 1))

    def _get_wd(self, index: Key) -> float:
        return self.wd * self.wd_mult.get(index, self.wd_mult.get(self.idx2name.get(index, index), 1))


register, create = Optimizer.register, Optimizer.create_optimizer


class Compiled(Optimizer):
    _rule: ClassVar[str]
    _settings: ClassVar[str] = ""
    """The attributes that its rule reads, beside those that all have."""

    def _state_count(self) -> int:
        return 1

    def _is_lazy(self, weight: NDArray) -> bool:
        """Whether a sparse gradient leaves the other rows alone."""
        return False

    def create_state(self, index: Key, weight: NDArray) -> Any:
        arrays = tuple(NDArray(np.zeros(weight.shape, weight.dtype)) for _ in range(self._state_count()))
        return arrays[0] if len(arrays) == 1 else arrays or None

    def update(self, index: Key, weight: NDArray, grad: NDArray, state: Any) -> None:
        self.next_step(index)(weight, grad, state)

    def next_step(self, index: Key) -> Callable[[NDArray, NDArray, Any], None]:
        """Count an update and settle its numbers. It can then be made on any thread."""
        self._update_count(index)
        given = {name: getattr(self, name) for name in ["rescale_grad", "clip_gradient", *self._settings.split()]}
        given |= {name: math.inf for name, x in given.items() if name.startswith("clip_") and (x or 0) <= 0}
        numbers = {name: float(x) for name, x in (given | {"lr": self._rate(index), "wd": self._get_wd(index)}).items()}

        def step(weight: NDArray, grad: NDArray, state: Any) -> None:
            from headrace.kvstore.steps import take_step  # which brings the compiler, as a worker need not

            held = [weight, *([state] if isinstance(state, NDArray) else state or ())]
            take_step(self._rule, numbers, grad, held, self._is_lazy(weight))

        return step

    def _rate(self, index: Key) -> float:
        return self._get_lr(index)


@register
class SGD(Compiled):
    _rule, _settings = "sgd", "momentum"

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lazy_update = momentum, lazy_update

    def _state_count(self) -> int:
        return int(self.momentum != 0)

    def _is_lazy(self, weight: NDArray) -> bool:
        return self.lazy_update


@register
class NAG(Compiled):
    _rule, _settings = "nag", "momentum"

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def _state_count(self) -> int:
        return int(self.momentum != 0)

    def _is_lazy(self, weight: NDArray) -> bool:
        return self.momentum == 0


@register
class Adam(Compiled):
    _rule, _settings = "adam", "beta1 beta2 epsilon"

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update

    def _state_count(self) -> int:
        return 2

    def _is_lazy(self, weight: NDArray) -> bool:
        return self.lazy_update

    def _rate(self, index: Key) -> float:
        count = self._index_update_count[index]
        return self._get_lr(index) * math.sqrt(1 - self.beta2**count) / (1 - self.beta1**count)


@register
class AdaGrad(Compiled):
    _rule, _settings = "adagrad", "float_stable_eps"

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _is_lazy(self, weight: NDArray) -> bool:
        return True


@register
class RMSProp(Compiled):
    _rule, _settings = "rmsprop", "gamma1 gamma2 epsilon clip_weights"

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def _state_count(self) -> int:
        return 3 if self.centered else 1


@register
class AdaDelta(Compiled):
    _rule, _settings = "adadelta", "rho epsilon"

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _state_count(self) -> int:
        return 2


@register
class Ftrl(Compiled):
    _rule, _settings = "ftrl", "lamda1 beta"

    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.lr, self.beta = lamda1, learning_rate, beta

    def _state_count(self) -> int:
        return 2

    def _is_lazy(self, weight: NDArray) -> bool:
        return weight.stype == "row_sparse"


@register
class Test(Compiled):
    """Adds the gradient, times `rescale_grad`."""

    _rule = "test"
