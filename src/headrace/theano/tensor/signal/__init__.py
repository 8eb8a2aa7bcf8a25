"""`theano.tensor.signal`."""

from headrace.theano.tensor.signal import conv, downsample, pool
