"""The interface of Theano's MRG streams, over our own generator."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from headrace.theano.problems import problem
from headrace.theano.tensor import draws
from headrace.theano.tensor.elemwise import cast, maximum
from headrace.theano.tensor.raw_random import is_one, real_dtype
from headrace.theano.tensor.shapes import join, patternbroadcast, sizes_in
from headrace.theano.tensor.sharedvar import RandomStateSharedVariable, seed_from
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_TRUNCATED_DEVIATION = 0.8796256610342398
"""Of a standard normal that is cut off at -2 and 2."""


def _sizes(size: Any, ndim: int | None) -> list[TensorVariable]:
    if size is None:
        raise problem(TypeError, "a draw from MRG_RandomStreams needs a size")
    if isinstance(size, Sequence) and any(isinstance(each, Integral) and int(each) <= 0 for each in size):
        raise problem(ValueError, f"the sizes of a draw must be positive, got {size}")
    return sizes_in(size, ndim)


def _chances(given: Any, **refused: Any) -> TensorVariable:
    for name, value in refused.items():
        if value is not None:
            raise problem(ValueError, f"this draw takes no `{name}`: its probabilities decide that")
    if given is None:
        raise problem(TypeError, "this draw needs probabilities")
    if (chances := as_tensor_variable(given)).ndim != 2:
        raise problem(NotImplementedError, f"the probabilities must be a matrix, got a {chances.type}")
    return chances


class MRG_RandomStreams:
    """`use_cuda`, `nstreams` and `target` have no effect."""

    def __init__(self, seed: Any = 12345, use_cuda: bool | None = None) -> None:
        self.state_updates: list[Any] = []
        self.default_instance_seed = seed
        self.set_rstate(seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if len(self.rstate) != 2:  # Theano's
            self.set_rstate(self.rstate)

    def set_rstate(self, seed: Any) -> None:
        self.rstate = np.array([seed_from(seed), 0])

    def _next_seed(self) -> Any:
        self.rstate = self.rstate + np.array([0, 1])
        return [*self.rstate, 0]  # of another length than the seeds of RandomStreams

    def seed(self, seed: Any = None) -> None:
        """As if the stream had been made with that seed."""
        self.set_rstate(self.default_instance_seed if seed is None else seed)
        for state, *_ in self.state_updates:
            state.set_value([seed_from(self._next_seed()), 0])

    def updates(self) -> list[Any]:
        return [each[:2] for each in self.state_updates]

    def _state(self, size: Any, nstreams: Any) -> RandomStateSharedVariable:
        state = RandomStateSharedVariable(self._next_seed())
        following = vars(state)["default_update"] = draws.advanced(state)
        self.state_updates.append((state, following, size, nstreams))
        return state

    def _marked(self, sample: TensorVariable, dtype: Any) -> TensorVariable:
        sample, update = cast(sample, dtype), self.state_updates[-1][:2]
        vars(sample).update(rng=update[0], rstate=update[0], update=update)
        return sample

    def uniform(
        self,
        size: Any,
        low: Any = 0.0,
        high: Any = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        dtype, sizes = real_dtype(dtype, as_tensor_variable(low), as_tensor_variable(high)), _sizes(size, ndim)
        unit = draws.standard("uniform", self._state(size, nstreams), sizes, dtype)
        low, high = cast(low, unit.dtype), cast(high, unit.dtype)
        return self._marked(unit * (high - low) + low, dtype)

    def normal(
        self,
        size: Any,
        avg: Any = 0.0,
        std: Any = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: Any = None,
        truncate: bool = False,
        target: Any = None,
    ) -> TensorVariable:
        dtype, sizes = real_dtype(dtype, as_tensor_variable(avg), as_tensor_variable(std)), _sizes(size, ndim)
        unit = draws.standard("truncated_normal" if truncate else "normal", self._state(size, nstreams), sizes, dtype)
        return self._marked(unit * cast(std, unit.dtype) + cast(avg, unit.dtype), dtype)

    def truncated_normal(
        self,
        size: Any,
        avg: Any = 0.0,
        std: Any = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        """`std` is that of the result, after the cut."""
        return self.normal(size, avg, std / as_tensor_variable(_TRUNCATED_DEVIATION), ndim, dtype, nstreams, True)

    def binomial(
        self,
        size: Any = None,
        n: Any = 1,
        p: Any = 0.5,
        ndim: int | None = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        if not is_one(n):
            raise problem(NotImplementedError, "MRG_RandomStreams.binomial needs n=1", "use RandomStreams")
        sizes = _sizes(size, ndim)
        unit = draws.standard("uniform", self._state(size, nstreams), sizes, "float32")
        return self._marked(unit < cast(p, "float32"), dtype)

    def multinomial(
        self,
        size: None = None,
        n: Any = 1,
        pvals: Any = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        """What a row's probabilities leave of 1 is the chance that a trial lands nowhere."""
        chances = _chances(pvals, size=size, ndim=ndim)
        state, rows = self._state(size, nstreams), [chances.shape[0]]
        if is_one(n):
            counts = draws.one_of(state, chances, rows, last_takes_rest=False)
        else:
            whole = join(1, chances, maximum(1 - chances.sum(1, keepdims=True), 0))
            counts = draws.on_host("multinomial", state, rows, cast(n, "int64"), whole, each=[whole.shape[1]])[:, :-1]
        return self._marked(patternbroadcast(counts, chances.broadcastable), dtype)

    def choice(
        self,
        size: Any = 1,
        a: None = None,
        replace: bool = True,
        p: Any = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        """`size` different positions in each row of `p`."""
        if replace:
            raise problem(NotImplementedError, "MRG_RandomStreams.choice needs replace=False", "use RandomStreams")
        chances = _chances(p, a=a, ndim=ndim)
        sizes = sizes_in([chances.shape[0], size])
        chosen = draws.on_host("multinomial_wo_replacement", self._state(size, nstreams), sizes, chances)
        return self._marked(patternbroadcast(chosen, [chances.broadcastable[0], False]), dtype)

    def multinomial_wo_replacement(
        self,
        size: None = None,
        n: Any = 1,
        pvals: Any = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: Any = None,
        target: Any = None,
    ) -> TensorVariable:
        return self.choice(n, None, False, _chances(pvals, size=size), ndim, dtype, nstreams)
