"""A name in pickles that were written on a GPU."""

from headrace.theano.compile.sharedvalue import TensorSharedVariable

CudaNdarraySharedVariable = TensorSharedVariable
