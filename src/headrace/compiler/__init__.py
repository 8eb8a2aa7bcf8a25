"""From a graph to a plan of native kernels. It knows no front end's names."""

from headrace.compiler.lowering import Computation, lower
from headrace.compiler.planning import make_plan
