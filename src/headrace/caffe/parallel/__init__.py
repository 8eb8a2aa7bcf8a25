"""Several solvers that train one net: on a ring, or as the workers of masters that hold the weights."""
