"""Writes the samples: `$THEANO_PYTHON write.py theano`, or `headrace run write.py format1`. Old ones must stay."""

import os
import pickle
import sys

import numpy as np
import theano
from theano.misc import pkl_utils

weights = theano.shared(np.arange(6, dtype="float32").reshape(2, 3), "W")
weights.tag.decays, weights.trainable = True, False
model = [weights, theano.shared(0.5), theano.shared(np.ones((1, 2), "int8"), strict=True, broadcastable=(True, False))]
model.append(weights)
for variable in model:
    vars(variable.tag).pop("trace", None)  # which holds paths

stem = os.path.join(os.path.dirname(os.path.abspath(__file__)), sys.argv[1])
with open(stem + ".pkl", "wb") as file:
    pickle.dump(model, file, 2)
if sys.argv[1] == "theano":
    with open(stem + "_text.pkl", "wb") as file:
        pickle.dump(model, file, 0)
    with open(stem + ".zip", "wb") as file:
        pkl_utils.dump(model, file)
    with open(stem + "_graph.pkl", "wb") as file:
        theano.config.traceback.limit = 0
        pickle.dump(theano.tensor.tanh(weights), file, 2)
else:
    with open(stem + "_state.pkl", "wb") as file:
        pickle.dump(theano.shared(np.random.RandomState(1)), file, 2)
