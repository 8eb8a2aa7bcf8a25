"""Draws that keep their own states."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

from headrace import graph as g
from headrace.graph import Value
from headrace.theano.lowering.traced import apply
from headrace.theano.tensor import raw_random
from headrace.theano.tensor.sharedvar import RandomStateSharedVariable, seed_from
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable


def _method(draw: Any) -> Callable[..., TensorVariable]:
    @wraps(draw)
    def method(self: "RandomStreams", *args: Any, **options: Any) -> TensorVariable:
        return self.gen(draw, *args, **options)

    vars(method)["__signature__"] = signature(draw)  # with `self` in the place of the state
    return method


def _permuted_rows(x: Value, order: Value) -> Value:
    return g.gather(x, order, x.rank - 1)


class RandomStreams:
    """Each draw has a shared state, `rng`, that advances whenever a function or a step of a scan reads it."""

    def __init__(self, seed: Any = None) -> None:
        self.state_updates: list[Any] = []
        self.default_instance_seed, self._seed = seed, seed_from(seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "gen_seedgen" in state:  # Theano's
            self._seed = seed_from(vars(self).pop("gen_seedgen"))

    uniform, normal, binomial = map(_method, (raw_random.uniform, raw_random.normal, raw_random.binomial))
    multinomial, choice, poisson = map(_method, (raw_random.multinomial, raw_random.choice, raw_random.poisson))
    random_integers, permutation = map(_method, (raw_random.random_integers, raw_random.permutation))

    def gen(self, op: Callable[..., raw_random.Drawn], *args: Any, **kwargs: Any) -> TensorVariable:
        state = RandomStateSharedVariable([self._seed, len(self.state_updates)])
        following, sample = op(state, *args, **kwargs)
        vars(state)["default_update"] = following
        vars(sample).update(rng=state, update=(state, following))
        self.state_updates.append((state, following))
        return sample

    def shuffle_row_elements(self, input: Any) -> TensorVariable:
        x = as_tensor_variable(input)
        order = self.permutation(tuple(x.shape[axis] for axis in range(x.ndim - 1)), x.shape[-1])
        shuffled = apply(_permuted_rows, [x, order], x.dtype, x.broadcastable)
        vars(shuffled)["permutation"] = order
        return shuffled

    def seed(self, seed: Any = None) -> None:
        """As if the stream had been made with that seed."""
        self._seed = seed_from(self.default_instance_seed if seed is None else seed)
        for at, (state, _) in enumerate(self.state_updates):
            state.set_value([seed_from([self._seed, at]), 0])

    def updates(self) -> list[Any]:
        return list(self.state_updates)

    def __getitem__(self, item: RandomStateSharedVariable) -> Any:
        return item.get_value(borrow=True)

    def __setitem__(self, item: RandomStateSharedVariable, val: Any) -> None:
        item.set_value(val)
