"""Where linear algebra was before Theano 0.7."""

from headrace.theano.sandbox.linalg.ops import *  # noqa: F403
