"""Writes the samples of Python 2. Run it with Python 2.7 and Theano 1.0.5."""

import os
import pickle

import numpy as np
import scipy.sparse
import theano
import theano.sparse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

values = np.array([0.5, -3.0]), scipy.sparse.csr_matrix([[0.0, 1.0], [2.0, 0.0]]), np.random.RandomState(1)
model = [theano.shared(each, "W") for each in values] + [RandomStreams(1), MRG_RandomStreams(1)]
for variable in model[:3]:
    vars(variable.tag).pop("trace", None)  # which holds paths

for name, protocol in ("python2.pkl", 2), ("python2_text.pkl", 0):
    with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), name), "wb") as file:
        pickle.dump(model, file, protocol)
