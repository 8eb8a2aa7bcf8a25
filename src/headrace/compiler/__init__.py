"""From a graph to a plan of native kernels. It knows no front end's names."""

from headrace.compiler.planning import Computation, make_plan
