"""Seeded random graphs, with their gradients, give the same results compiled and interpreted.

Sizes are mostly not multiples of any vector width. Set HEADRACE_TEST_GRAPHS to try more of them.
"""

import os
import random

import numpy as np
import pytest
from graphs import BATCH, FLOAT_TARGETS, Function

from headrace import graph as g
from headrace.errors import OperandError
from headrace.sizes import stride_along, typical

SIZES = [1, 2, 3, 5, 7, 9, 11, 17, 19, 33, 37]
MOST_ELEMENTS = 1 << 21
GRAPHS = int(os.environ.get("HEADRACE_TEST_GRAPHS", "40"))


class Grower:
    """Each step makes a new value from `x`. Only inputs are compared with each other, so rounding flips no choice."""

    def __init__(self, seed, inputs):
        self.random, self.inputs, self.values = random.Random(seed), inputs, list(inputs)

    def axis(self, x):
        return self.random.randrange(x.rank)

    def constant_axis(self, x):
        return self.random.choice([axis for axis, size in enumerate(x.shape) if isinstance(size, int)])

    def weights(self, *shape):
        """A view of the last input, which is long."""
        count = typical(g.full(shape, 0, "float32").size)
        return g.reshape(g.slice_axis(self.inputs[-1], 0, self.random.randrange(9), count), shape) * 0.3

    def step_unary(self, x):
        choices = [g.tanh, g.erf, g.sin, lambda x: g.exp(-x * x), lambda x: g.log(1 + x * x), lambda x: x * 0.5 + 1]
        return self.random.choice([*choices, lambda x: g.sqrt(2 + x * x), lambda x: 1 / (1 + x * x)])(x)

    def step_binary(self, x):
        y = self.random.choice([y for y in self.values if y.shape == x.shape])
        return self.random.choice([lambda: x + y, lambda: x - 2 * y, lambda: x * g.tanh(y)])()

    def step_select(self, x):
        a, b = self.inputs[:2]
        return g.where(a < b, g.maximum(a, b), g.minimum(a * 2, 0.25)) + g.cast(
            g.iota(a.shape, self.axis(a)) < 2, a.dtype
        )

    def step_normalise(self, x):
        axes = self.random.sample(range(x.rank), self.random.randint(1, x.rank))
        return x - g.reduce_mean(x, axes, keep=True)

    def step_sum(self, x):
        return g.reduce_mean(x, [self.axis(x)], keep=x.rank == 1 or self.random.random() < 0.5)

    def step_extreme(self, x):
        a = self.inputs[0]
        return self.random.choice([g.reduce_max, g.reduce_min])(a, [self.axis(a)], keep=True)

    def step_bias(self, x):
        axis = self.constant_axis(x)
        return x + g.along_axis(self.weights(x.shape[axis]), axis, x.rank)

    def step_transpose(self, x):
        return g.transpose(x, self.random.sample(range(x.rank), x.rank))

    def step_merge(self, x):
        axis = self.random.randrange(x.rank - 1)
        return g.reshape(x, (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :]))

    def step_reverse_shape(self, x):
        return g.reshape(x, x.shape[::-1])

    def step_slice(self, x):
        axis, step = self.constant_axis(x), self.random.choice([1, 2, 3])
        start = self.random.randrange(x.shape[axis])
        part = g.slice_axis(x, axis, start, len(range(start, x.shape[axis], step)), step)
        return g.flip(part, [self.axis(x)]) if self.random.random() < 0.3 else part

    def step_pad(self, x):
        widths = [(self.random.randrange(3), self.random.randrange(2)) for _ in x.shape]
        return g.pad(x, widths, self.random.choice([0, 0.5]))

    def step_concat(self, x):
        return g.concat([x, *(self.step_unary(x) for _ in range(self.random.randint(1, 2)))], self.axis(x))

    def step_matmul(self, x):
        x = g.move_axis(x, self.constant_axis(x), -1)
        weights = self.weights(x.shape[-1], self.random.choice(SIZES))
        return g.tanh(g.matmul(x, weights))

    def step_gram(self, x):
        return g.matmul(x, g.move_axis(self.step_unary(x), -1, -2)) / g.as_value(x.shape[-1], x.dtype)

    def window(self, rank):
        return [
            tuple(self.random.choice(options) for _ in range(rank)) for options in ([1, 2, 3], [1, 1, 2, 3], [1, 1, 2])
        ]

    def step_convolve(self, x):
        g.require(2 < x.rank < 6 and isinstance(x.shape[1], int), "not an image")
        sizes, strides, dilations = self.window(x.rank - 2)
        padding = [(self.random.randrange(3),) * 2 for _ in sizes]
        groups = self.random.choice([1, 1, x.shape[1]])
        filters = self.weights(groups * self.random.choice([1, 2, 11]), x.shape[1] // groups, *sizes)
        return g.tanh(g.convolve(x, filters, strides, padding, dilations, groups))

    def step_pool(self, x):
        rank = self.random.randint(1, min(x.rank, 2))
        windows = g.unfold(x, g.Window(*self.window(rank)), [(2, 2)] * rank)
        return g.reduce_mean(windows, range(x.rank, x.rank + rank))

    def step_gather(self, x):
        axis = self.constant_axis(x)
        shape = [size if self.random.random() < 0.5 else 1 for size in g.resized(x.shape, axis, 4)]
        return g.gather(x, g.fmod(g.iota(shape, self.axis(x)) * 7, x.shape[axis]), axis)

    def grow(self, count):
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.values) < len(self.inputs) + count:
            x = self.random.choice(self.values[:2] if len(self.values) == 3 else self.values[3:][-2:])
            try:
                new = self.random.choice([*steps, self.step_binary, self.step_convolve])(x)
            except (OperandError, IndexError, ValueError):  # the step does not suit this shape
                continue
            if typical(new.size) < 1 << 20:
                self.values.append(new)
        return self.values[3:]


def random_function(seed, dtype):
    choose = random.Random(seed)
    shape = (BATCH, *(choose.choice(SIZES[: 11 - rank]) for rank in [choose.randint(1, 3)] for _ in range(rank)))

    def build(*inputs):
        values = Grower(seed, inputs).grow(choose.randint(4, 10))
        outputs = [values[-1], choose.choice(values)]
        return [*outputs, *g.vjp({out: g.cos(out) for out in outputs}, inputs)]

    return Function(build, (shape, dtype), (shape, dtype), ((3001,), dtype))


def machine_for(seed):
    targets = FLOAT_TARGETS
    return {"target": targets[seed % len(targets)], "threads": seed % 4 + 1}


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_compiled_matches_interpreted(seed):
    random_function(seed, "float64" if seed % 7 == 6 else "float32").check((5, 6, 43), **machine_for(seed))


@pytest.mark.parametrize("seed", range(0, GRAPHS, 3))
def test_no_term_is_lost_when_large_kernels_are_divided(seed):
    """Sums have up to millions of terms here. In float64, one that is lost stands far above their rounding."""
    function = random_function(seed, "float64")
    sizes = [value.size for value in function.graph.values]
    is_linear = all(stride_along(size, BATCH) is not None for size in sizes)
    batch = min(64 * MOST_ELEMENTS // max(map(typical, sizes)), 2999) | 1 if is_linear else 67
    arrays = function.draw(batch)
    results = function.compiled(**machine_for(seed))(arrays, batch)
    for result, expected in zip(results, function.interpreted(arrays, batch), strict=True):
        rounding = MOST_ELEMENTS * np.finfo(np.float64).eps * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(result, expected, rtol=0, atol=rounding)
