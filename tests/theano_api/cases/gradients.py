import numpy as np
import theano
import theano.tensor as T
from _kit import floats, run
from theano import gradient
from theano.ifelse import ifelse

X, W = floats(4), floats(3, 4)


def altered():
    def build(x):
        y = 3 * x
        return [
            gradient.grad_clip(y, -2.5, 2.5),
            gradient.zero_grad(y) * x,
            gradient.disconnected_grad(y) * x,
            gradient.grad_scale(y, -2),
        ]

    return run(build, X)


def options():
    def build(x, w):
        hidden = T.tanh(T.dot(w, x))
        p = T.nnet.softmax(hidden)
        cost = T.log(p)[0, 1] + (hidden * w[:, 0]).sum()
        found = [*T.grad(cost, [p, hidden, x]), T.grad(cost, w, consider_constant=[hidden])]
        return [*found, T.grad(None, x, known_grads={hidden: w[:, 1]}), T.grad(cost, x, known_grads={hidden: w[:, 1]})]

    return run(build, X, W, gradients=False)


def through_integers():
    def build(x, n):
        return [
            T.grad((x * T.argmax(x)).sum(), x),
            T.grad(T.cast(x * 9, "int32").sum() * 1.0, x),
            T.grad((x * n**2.0).sum(), n),
        ]

    return run(build, X, np.int32(3), gradients=False)


def higher_orders():
    def build(x, w):
        cost = (T.nnet.sigmoid(T.dot(w, x)) ** 3).sum() + T.log(T.nnet.softmax(x)[0, 1]) + T.nnet.softplus(x).var()
        first = T.grad(cost, x)
        second = T.grad((first**2).sum(), x)
        return [first, second, T.grad(second[0], w)]

    return run(build, X, W, gradients=False)


def jacobians_and_hessians():
    def build(x, w):
        y = T.tanh(T.dot(w, x))
        found = [*gradient.jacobian(y, [x, w]), gradient.hessian((y**2).sum(), x), gradient.jacobian(y.sum(), x)]
        return [*found, T.Rop(y, [x, w], [x * 2, w**2]), T.Lop(y, w, w[:, 0]), T.Rop(T.grad(y.sum(), x), x, x)]

    return run(build, X, W, gradients=False)


def branches():
    def build(x, w, n):
        nested = ifelse(n > 0, ifelse(n > 5, x * 2, T.exp(x)), T.dot(w.T, T.dot(w, x)))
        return [nested, *ifelse(T.eq(n, 1), [x.sum(), w], [w.sum(), w * w]), ifelse(n, x[:2], x)]

    return [each for n in (0, 1, 9) for each in run(build, X, W, np.int8(n))]


def a_branch_that_is_not_taken_cannot_fail():
    return run(lambda x, n: ifelse(n < x.shape[0], x[n], x.sum()), X, np.int64(7), gradients=False)


def inner_variables_as_inputs():
    x, w = T.vector(), theano.shared(W)
    hidden = T.tanh(T.dot(w, x))
    cost = (hidden**2).sum()
    from_hidden = theano.function([hidden], [cost, T.grad(cost, hidden)])(X[:3])
    return [*from_hidden, theano.function([x], T.grad(cost, w), givens={hidden: x[:3] / 2})(X)]


def a_given_that_reads_an_earlier_one():
    a, b, x = T.dvectors(3)
    return [theano.function([x], T.grad((a**2).sum(), a), givens=[(b, x * 2), (a, b + 1)])(X)]


def running_averages_kept_through_a_clone():
    x, mean = T.dvector(), theano.shared(X)
    running = theano.clone(mean, share_inputs=False)
    running.default_update = 0.5 * running + x
    train = theano.function([x], T.grad((x * mean + 0 * running).sum(), x))
    test = theano.function([x], x - mean)
    return [train(X), test(X), train(X * 2), test(X), mean.get_value(), running.get_value()]


def the_order_of_inputs():
    a, b, c, d = each = T.dscalars(4)
    return [[each.index(x) for x in theano.gof.graph.inputs([a * b, (c + a) * d, b])]]
