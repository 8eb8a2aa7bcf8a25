"""Ops that users write."""

import numpy as np
import theano
import theano.tensor as T
from _kit import floats, run
from theano.compile.ops import as_op
from theano.gradient import DisconnectedType
from theano.ifelse import ifelse


class Scale(theano.Op):
    __props__ = ("factor",)
    itypes = otypes = (T.dvector,)

    def __init__(self, factor):
        self.factor = factor

    def make_node(self, x):
        return theano.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = inputs[0] * self.factor

    def grad(self, inputs, gradients):
        return [self(gradients[0])]


class ExpAndProduct(theano.Op):
    __props__ = ()

    def make_node(self, x, y):
        return theano.Apply(self, [x, y], [x.type(), x.type(), T.lscalar()])

    def perform(self, node, inputs, outputs):
        x, y = inputs
        outputs[0][0], outputs[1][0], outputs[2][0] = np.exp(x), x * y, np.array(x.argmax())

    def L_op(self, inputs, outputs, gradients):
        a, b = (T.zeros_like(inputs[0]) if isinstance(each.type, DisconnectedType) else each for each in gradients[:2])
        return [a * outputs[0] + b * inputs[1], b * inputs[0]]


class ClipGradient(theano.compile.ViewOp):
    __props__ = ("bound",)

    def __init__(self, bound):
        self.bound = bound

    def grad(self, inputs, gradients):
        return [T.clip(gradients[0], -self.bound, self.bound)]


def props():
    return run(lambda x: [Scale(2)(x), Scale(3)(x), Scale(2)(x)], floats(3))


def several_outputs():
    return run(ExpAndProduct(), floats(3), floats(3, seed=1)) + run(lambda x: ExpAndProduct()(x, x)[1], floats(3))


def in_scan():
    def step(row, state):
        return T.tanh(T.add(*ExpAndProduct()(Scale(0.5)(state), row)[:2]))

    return run(lambda x, h: theano.scan(step, x, h)[0], floats(3, 2), floats(2))


def in_map():
    def twice(rows):
        return theano.map(Scale(3), rows)[0]

    return run(twice, floats(3, 2)) + run(lambda x: theano.map(twice, x)[0], floats(2, 3, 2))


def in_ifelse():
    def build(x):
        return ifelse(x[0] > 0, Scale(2)(x), ExpAndProduct()(x, x)[0])

    return run(build, floats(2, low=0)) + run(build, floats(2, high=0))


def views():
    def build(x, h):
        states = theano.scan(lambda row, h: ClipGradient(2)(h) * row, x, h)[0]
        return [states, ClipGradient(1.5)(x) * 2, theano.compile.view_op(h)]

    return run(build, floats(3, 2, high=3), floats(2))


def functions_of_arrays():
    @as_op([T.dvector], [T.dvector, T.lvector])
    def positive(x):
        return x[x > 0], np.flatnonzero(x > 0)

    return run(positive, floats(7), gradients=False)


def from_graphs():
    a, b, w = T.dvector(), T.dvector(), theano.shared(floats(2, seed=3))
    plain = theano.OpFromGraph([a, b], [a * b + w, T.exp(a)])
    whole = theano.OpFromGraph([a, b], [a * b], grad_overrides=lambda x, g: [g[0] * 2, g[0] * x[1]])
    part = theano.OpFromGraph([a, b], [a * b], grad_overrides=["default", lambda x, g: g[0] * 3])
    by_output = theano.OpFromGraph([a], [T.exp(a)], lop_overrides=lambda x, y, g: [g[0] * y[0] ** 2])
    x, y = floats(2), floats(2, seed=1)
    found = run(lambda x, y: [*plain(x, y), whole(x, y), part(x, y), part(x, x), by_output(y)], x, y)
    return found + run(lambda x, y: theano.scan(part, x, y)[0], floats(3, 2), y)


def gradient_in_stages():
    def build(x, w):
        hidden = T.tanh(x * w)
        [late], [passed] = theano.subgraph_grad([w], [hidden], cost=(hidden * w).sum())
        return [late, *theano.subgraph_grad([w], [x], {hidden: passed}, (w**2).sum())[0]]

    return run(build, floats(3), floats(3, seed=1), gradients=False)


def checkpoints():
    def build(x):
        return theano.scan_checkpoints(lambda h, x: h * x, [], T.ones_like(x), x, n_steps=7, save_every_N=3)[0]

    return run(build, floats(2))
