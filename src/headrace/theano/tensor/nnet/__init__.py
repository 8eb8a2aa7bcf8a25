"""`theano.tensor.nnet`."""

from headrace.theano.tensor.elemwise import sigmoid, softplus
from headrace.theano.tensor.softmaxes import logsoftmax, softmax
