"""The earlier name of `theano.tensor.nnet.neighbours`."""

from headrace.theano.tensor.nnet.neighbours import images2neibs, neibs2images

__all__ = ["images2neibs", "neibs2images"]
