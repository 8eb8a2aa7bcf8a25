"""Symbolic graphs."""

from headrace.theano.gof import graph, op
from headrace.theano.gof.graph import Apply, Constant, Type, Variable
from headrace.theano.gof.op import Op
from headrace.theano.problems import MissingInputError
