"""Names that Theano kept for Python 2, and that scripts took from it."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping, ValuesView
from io import BytesIO

from headrace.theano.compat import python2x, six

PY3 = True
izip, imap, ifilter, DictMixin = zip, map, filter, MutableMapping
