"""Names of Theano's that are left out, or kept only for old scripts."""

import importlib
import sys
from functools import reduce

import pytest
import theano

from headrace.cli.checking import reports
from headrace.legacy import aliases
from headrace.theano.missing import REFUSALS


@pytest.fixture(autouse=True)
def all_aliases():
    """As under `headrace run`. The list stays the same, since a library may add its own finder meanwhile."""
    narrower = [each for each in sys.meta_path if isinstance(each, aliases._AliasFinder)]
    sys.meta_path[:] = [aliases._AliasFinder(), *(each for each in sys.meta_path if each not in narrower)]
    yield
    sys.meta_path[:] = [*narrower, *(each for each in sys.meta_path if not isinstance(each, aliases._AliasFinder))]


@pytest.mark.parametrize("names", [names for _, _, names in REFUSALS])
def test_nothing_that_is_refused_exists(names):
    for name in names.split():
        with pytest.raises(AttributeError):
            reduce(getattr, name.split("."), theano)


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("import theano.d3viz", ImportError, "interactive pictures"),
        ("from theano import typed_list", ImportError, "types other than tensors"),
        ("from theano.gof.opt import Optimizer", ImportError, "graph optimizers"),
        ("from theano.gof import local_optimizer", ImportError, "graph optimizers"),
        ("theano.compile.MonitorMode", AttributeError, "use NanGuardMode"),
        ("theano.tensor.inplace", AttributeError, "in place"),
        ("theano.gof.other", AttributeError, "does not provide it yet"),
        ("import theano.other", ImportError, "does not provide it"),
    ],
)
def test_missing_names_say_so(statement, kind, words):
    with pytest.raises(kind, match=words):
        exec(statement)


def test_old_names():
    from theano.compat import OrderedDict, python2x, six
    from theano.compat.six.moves import xrange

    assert python2x.OrderedDict is OrderedDict and xrange is six.moves.xrange is range
    assert theano._asarray(1, dtype="int8").dtype == "int8" and theano.version.full_version == "1.0.5"
    assert theano.tensor.shared_randomstreams.RandomStreams and importlib.util.find_spec("theano.d3viz") is None


def test_check(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import theano, theano.tensor as T\n"
        "from theano.tensor.shared_randomstreams import RandomStreams\n"
        "x = T.matrix('x', dtype=theano.config.floatX).dimshuffle(1, 0)\n"
        "noise = RandomStreams(1).normal(x.shape, avg=0, std=1).cumsum(axis=0)\n"
        "f = theano.function([x], T.dot(x, noise).sum(axis=0), allow_input_downcast=True)\n"
        "f.maker.fgraph.toposort(), theano.shared(1).get_value(borrow=True), T.fmatrix('y')\n"
        "import theano.d3viz\n"
        "theano.scan(f, steps=3)\n"
        "T.nothing\n"
    )
    module, keyword, name = (line.removeprefix(f"{script}:") for line in reports([script])[script].problems)
    assert module.startswith("7: theano.d3viz belongs to Theano's interactive pictures")
    assert keyword.startswith("8: theano.scan: got an unexpected keyword")
    assert name == "9: theano.tensor.nothing is not provided by headrace"
