"""What the cases share. It runs on Python 3.7."""

import numpy as np
import theano
import theano.tensor as T


def floats(*shape, low=-1.0, high=1.0, dtype="float64", seed=0):
    return np.asarray(np.random.RandomState([seed, *shape]).uniform(low, high, shape), dtype)


def variable_for(array):
    array = np.asarray(array)
    return T.TensorType(str(array.dtype), [False] * array.ndim)()


def run(build, *arrays, gradients=True):
    """The outputs of `build(*variables)`, their patterns, and the gradients of a weighted sum of the floating ones."""
    inputs = [variable_for(array) for array in arrays]
    outputs = build(*inputs)
    outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
    patterns = np.array([is_one for each in outputs for is_one in each.broadcastable], bool)
    wrt = [each for each in inputs if each.dtype.startswith("float")]
    terms = [_weighted(each) for each in outputs if each.dtype.startswith("float")]
    if gradients and wrt and terms:
        outputs += T.grad(sum(terms), wrt, disconnected_inputs="ignore")
    return [*theano.function(inputs, outputs, on_unused_input="ignore")(*arrays), patterns]


def _weighted(x):
    flat = x.flatten()
    return (flat * T.cast(T.arange(flat.shape[0]) % 5 + 1, x.dtype)).sum()
