"""`theano.compile`."""

from headrace.theano.compile.function_module import Function, function
from headrace.theano.compile.io import In, Out, Param
from headrace.theano.compile.sharedvalue import SharedVariable, shared
from headrace.theano.problems import UnusedInputError
