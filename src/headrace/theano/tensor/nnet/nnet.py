"""Activations and classification losses. The losses are written plainly, and `stability` keeps them finite."""

from typing import Any

from headrace.theano.problems import problem
from headrace.theano.tensor import basic as T
from headrace.theano.tensor.elemwise import sigmoid as sigmoid
from headrace.theano.tensor.elemwise import softplus as softplus
from headrace.theano.tensor.softmaxes import logsoftmax as logsoftmax
from headrace.theano.tensor.softmaxes import softmax as softmax
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

softmax_op = softmax_graph = softmax
logsoftmax_op = logsoftmax


def softmax_with_bias(x: Any, b: Any) -> TensorVariable:
    return softmax(T.add(x, b))


def softsign(x: Any) -> TensorVariable:
    return T.true_div(x, 1 + T.abs_(x))


def relu(x: Any, alpha: Any = 0) -> TensorVariable:
    """At zero its slope is the mean of the two sides', as in Theano."""
    x = as_tensor_variable(x)
    if not isinstance(alpha, TensorVariable) and getattr(alpha, "ndim", 0) == 0 and alpha == 0:
        return T.mul(0.5, x + abs(x))
    return T.add(0.5 * T.add(1, alpha) * x, 0.5 * T.sub(1, alpha) * abs(x))


def elu(x: Any, alpha: Any = 1) -> TensorVariable:
    # Without the minimum, an overflow on the side that is not taken would make the gradient NaN.
    return T.switch(T.gt(x, 0), x, T.mul(alpha, T.expm1(T.minimum(x, 0))))


def selu(x: Any) -> TensorVariable:
    return T.mul(_SELU_SCALE, elu(x, _SELU_ALPHA))


def binary_crossentropy(output: Any, target: Any) -> TensorVariable:
    return T.neg(target * T.log(output) + (1.0 - target) * T.log(T.sub(1.0, output)))


def sigmoid_binary_crossentropy(output: Any, target: Any) -> TensorVariable:
    """`output` holds logits."""
    return T.add(target * softplus(T.neg(output)), (1 - target) * softplus(output))


def categorical_crossentropy(coding_dist: Any, true_dist: Any) -> TensorVariable:
    """Along the last axis, against distributions or else the numbers of classes."""
    found, wanted = as_tensor_variable(coding_dist), as_tensor_variable(true_dist)
    if wanted.ndim == found.ndim:
        return T.neg(T.sum(wanted * T.log(found), axis=-1))
    return crossentropy_categorical_1hot(found, wanted)


def crossentropy_categorical_1hot(coding_dist: Any, true_one_of_n: Any) -> TensorVariable:
    found, labels = as_tensor_variable(coding_dist), as_tensor_variable(true_one_of_n)
    if labels.ndim != found.ndim - 1 or labels.dtype not in T.integer_dtypes:
        raise problem(
            TypeError,
            f"the labels for a {found.type} must be integers with one axis fewer, got a {labels.type}",
            "cast them to int32" if labels.type.is_float else "",
        )
    axes = range(labels.ndim)
    rows = (T.arange(found.shape[axis]).dimshuffle([0 if at == axis else "x" for at in axes]) for axis in axes)
    return T.patternbroadcast(T.neg(T.log(found[(*rows, labels)])), [False] * labels.ndim)


def crossentropy_softmax_1hot(x: Any, y_idx: Any) -> list[TensorVariable]:
    """The losses and the probabilities."""
    probabilities = softmax(x)
    return [crossentropy_categorical_1hot(probabilities, y_idx), probabilities]


def crossentropy_softmax_1hot_with_bias(x: Any, b: Any, y_idx: Any) -> list[TensorVariable]:
    return crossentropy_softmax_1hot(T.add(x, b), y_idx)


def crossentropy_softmax_argmax_1hot_with_bias(x: Any, b: Any, y_idx: Any) -> list[TensorVariable]:
    best = T.cast(T.argmax(T.add(x, b), axis=-1), as_tensor_variable(y_idx).dtype)
    return [*crossentropy_softmax_1hot_with_bias(x, b, y_idx), best]


def crossentropy_softmax_max_and_argmax_1hot(x: Any, y_idx: Any) -> tuple[TensorVariable, ...]:
    losses, probabilities = crossentropy_softmax_1hot(x, y_idx)
    return losses, probabilities, *T.max_and_argmax(probabilities, axis=-1)


def crossentropy_softmax_max_and_argmax_1hot_with_bias(x: Any, b: Any, y_idx: Any) -> tuple[TensorVariable, ...]:
    return crossentropy_softmax_max_and_argmax_1hot(T.add(x, b), y_idx)


def h_softmax(
    x: Any,
    batch_size: Any,
    n_outputs: Any,
    n_classes: Any,
    n_outputs_per_class: Any,
    W1: Any,
    b1: Any,
    W2: Any,
    b2: Any,
    target: Any = None,
) -> Any:
    """A softmax over classes times one within each class: of every output, or only of each row's target."""
    of_classes = softmax(T.dot(x, W1) + b1)
    if target is None:
        within = softmax(T.tensordot(x, W2, [[1], [1]]) + b2)
        joint = T.shape_padright(of_classes) * within
        return joint.reshape((batch_size, n_classes * n_outputs_per_class))[:, :n_outputs]
    classes, members = T.divmod(T.flatten(target), n_outputs_per_class)
    within = softmax(T.batched_dot(x, T.take(W2, classes, 0)) + T.take(b2, classes, 0))
    rows = T.arange(batch_size)
    return of_classes[rows, classes] * within[rows, members]


def confusion_matrix(actual: Any, pred: Any) -> list[TensorVariable]:
    """With a row for each actual label; and the labels that occur, in the order of the rows and columns."""
    from headrace.theano.tensor.extra_ops import Unique

    labels = [as_tensor_variable(actual), as_tensor_variable(pred)]
    if [each.ndim for each in labels] != [1, 1]:
        raise problem(ValueError, f"confusion_matrix takes two vectors, got {labels[0].type} and {labels[1].type}")
    order = Unique()(T.concatenate(labels))
    rows, columns = (T.cast(T.eq(T.shape_padright(each), order), "int64") for each in labels)
    return [T.dot(rows.T, columns), order]
