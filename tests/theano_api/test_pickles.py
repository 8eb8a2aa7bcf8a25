"""Pickles of shared variables are a stored format. Those of graphs and functions last for one version."""

import copy
import gc
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.misc import pkl_utils

SAMPLES = Path(__file__).parent / "pickles"
pytestmark = [pytest.mark.usefixtures("compiled_if_thorough"), pytest.mark.filterwarnings("ignore:numpy.core")]


def load(name):
    if name.startswith("format1"):
        pytest.importorskip("numpy._core", reason="NumPy 2 pickled its arrays, which NumPy reads from 1.26.1")
    return pkl_utils.load(SAMPLES / name) if name.endswith(".zip") else pickle.loads((SAMPLES / name).read_bytes())


@pytest.mark.parametrize("name", ["theano.pkl", "theano_text.pkl", "theano.zip", "format1.pkl"])
def test_samples_load_and_train(name):
    weights, rate, row, again = load(name)
    assert again is weights and (weights.name, weights.tag.decays, weights.trainable) == ("W", True, False)
    assert [each.type for each in (weights, rate, row)] == [T.fmatrix, T.dscalar, T.brow]
    theano.function([], updates={weights: T.cast(weights * rate + row.T, "float32")})()
    assert weights.get_value().tolist() == [[1, 1.5, 2], [2.5, 3, 3.5]]
    with pytest.raises(TypeError, match="must be an array"):
        row.set_value([[1, 2]])


def test_the_sample_of_a_random_state():
    states = load("format1_state.pkl"), theano.shared(np.random.RandomState(1))
    first, second = (T.raw_random.uniform(each, (3,))[1].eval() for each in states)
    assert (first == second).all() and states[0].tag.is_rng


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", ", encoding='latin1'"], ids=["in Python 2", "in Python 3"])
@pytest.mark.parametrize("name", ["python2.pkl", "python2_text.pkl"])
def test_what_python2_pickled(tmp_path, name, options):
    (script := tmp_path / "load.py").write_text(
        "import pickle, sys, theano.tensor as T\n"
        f"weights, matrix, state, plain, mrg = pickle.load(open(sys.argv[1], 'rb'){options})\n"
        "draws = T.raw_random.uniform(state, (2,))[1], plain.uniform((2,)), mrg.uniform((2,))\n"
        "assert all(0 < each.eval().min() < 1 for each in draws)\n"
        "print('%s %s' % (weights.name, T.dot(matrix.toarray(), weights).eval().tolist()))\n"
    )
    command = [sys.executable, "-m", "headrace", "run", f"--python{3 if options else 2}", script, SAMPLES / name]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "W [-3.0, 1.0]\n"


def test_a_variable_that_was_pickled_on_a_gpu():
    """Theano 1.0 cannot write one, so this is the sample with the classes of the old back end in its text."""
    text = (SAMPLES / "theano_text.pkl").read_bytes()
    text = text.replace(b"tensor.sharedvar\nTensorSharedVariable", b"sandbox.cuda.var\nCudaNdarraySharedVariable")
    text = text.replace(b"tensor.type\nTensorType", b"sandbox.cuda.type\nCudaNdarrayType")
    weights = pickle.loads(text)[0]
    assert weights.type == T.fmatrix and weights.sum().eval() == 15
    assert theano.sandbox.cuda.type.CudaNdarray_unpickler(weights.get_value()).sum() == 15


def test_what_cannot_be_loaded_says_why():
    with pytest.raises(ValueError, match="graph that Theano made"):
        load("theano_graph.pkl")
    with pytest.raises(ValueError, match="graph that Theano made"):
        object.__new__(theano.Apply).__setstate__({"op": None, "inputs": [], "outputs": []})
    variable = theano.shared(1)
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        variable.__setstate__(variable.__getstate__() | {"version": 2})


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data[:-30], "it is not a zip file"), (lambda data: data[:70] + bytes(9) + data[79:], "its array W")],
)
def test_a_damaged_zip_is_named(damage, message, tmp_path):
    pkl_utils.dump(theano.shared(np.arange(99.0), "W"), path := tmp_path / "model.zip")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"model.zip is damaged: {message}"):
        pkl_utils.load(path)


def test_zips_name_their_arrays():
    pkl_utils.dump([theano.shared([1], "a.b"), theano.shared([2], "a.b"), np.ones(2)], file := io.BytesIO())
    file.seek(0)
    assert set(np.load(file)) == {"a.b", "a.b_2", "array_2", "pkl"}
    assert pkl_utils.load(file)[1].get_value() == [2]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_graphs_and_functions_are_copied_with_their_own_state(clone, capsys):
    def build():
        x, w = T.vector(), theano.shared(2.0)
        total = theano.reduce(lambda a, b: theano.printing.Print("a")(a) + b * w, x, T.constant(0, dtype="float64"))[0]
        f = theano.function([x], total, updates={w: w + T.grad(total, w)})
        assert f([1, 1]) == 3
        return f, w, x, total

    f, w, x, total = clone(build())
    gc.collect()
    assert (f([1, 1]), w.get_value(), total.eval({x: [1, 1]})) == (4, 4, 5)


def test_a_shallow_copy_shares_its_value():
    twin = copy.copy(original := theano.shared(1))
    original.set_value(2)
    assert twin.get_value() == 2


@pytest.mark.slow
def test_a_script_needs_no_import_to_load_one(tmp_path):
    (script := tmp_path / "load.py").write_text(
        "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0].get_value().sum())"
    )
    command = [sys.executable, "-m", "headrace", "run", script, SAMPLES / "theano.pkl"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "15.0\n"
