"""`theano.compat.python2x`."""

from builtins import all, any
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from itertools import combinations, product

__all__ = ["Counter", "OrderedDict", "all", "any", "combinations", "defaultdict", "deque", "partial", "product"]
