"""`theano.function`: its arguments, its updates, its errors and what it compiles."""

import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano import In, Out, function, shared
from theano.ifelse import ifelse

from headrace.errors import ProgramError
from headrace.execution import interpreting, native
from headrace.graph.scans import Scan

ROW = np.arange(3.0)


def here(lines_back=0):
    return f"test_functions.py:{inspect.currentframe().f_back.f_lineno - lines_back}"


@pytest.fixture
def plans(monkeypatch):
    """The computation of each plan that is made."""
    made, make = [], native.make_plan
    monkeypatch.setattr(native, "cached_plan", lambda new, *key: new())
    monkeypatch.setattr(
        native, "make_plan", lambda computation, *rest: made.append(computation) or make(computation, *rest)
    )
    return made


def test_outputs_come_back_in_their_form():
    x = T.scalar()
    assert isinstance(function([x], x + 1)(1), np.ndarray)
    assert function([x], (x, Out(x * 2, borrow=True)))(3) == [3, 6]
    assert function([x], {"b": x, "a": -x})(3) == {"b": 3, "a": -3}
    assert function([], None)() == function([], [])() == []
    assert (x * 2).eval({x: 4}) == 8


def test_defaults_names_and_states():
    x, y, total = T.scalars("x", "y", "total")
    f = function([x, In(y, name="weight", value=2), In(total, value=10.0, update=total + x * y)], total)
    assert [f(1), f(1, 5), f(x=1, weight=0), f["total"], f[y]] == [10, 12, 17, 17, 2]
    f["weight"], f[total] = 3, 0
    assert [f(1), f(0, total=100), f[2]] == [0, 100, 100]
    assert function([x, theano.Param(y, default=7)], x + y)(1) == 8
    for args, named, message in [
        ((), {}, r"argument 0 \(x\) is missing"),
        ((1,), {"x": 1}, "given twice"),
        ((1,), {"z": 1}, "no input called 'z'"),
    ]:
        with pytest.raises(TypeError, match=message):
            f(*args, **named)


def test_updates_are_made_together_from_the_old_values():
    a, b, grown = shared(ROW), shared(-ROW), shared(np.zeros(0))
    f = function([], a, updates=[(a, b), (b, a + b[::-1]), (grown, T.concatenate([grown, a[-1:]]))])
    assert [f().tolist(), f().tolist()] == [[0, 1, 2], [0, -1, -2]]
    assert [a.get_value().tolist(), b.get_value().tolist(), grown.get_value().tolist()] == [
        [-2, 0, 2],
        [2, -1, -4],
        [2, -2],
    ]


def test_default_updates():
    count, x = shared(0), T.lscalar()
    count.default_update = count + 1
    function([], count)()
    function([], count, no_default_updates=True)()
    function([], count, no_default_updates=[count])()
    function([x], count + 0, givens={count: x})(5)
    assert count.get_value() == 1
    function([], updates={count: count * 10})()
    assert count.get_value() == 10


def test_givens_and_clone_replace_once():
    x, y = T.vectors(2)
    assert function([y], x - 2 * y, givens={x: y**2})(ROW).tolist() == [0, -1, 0]
    assert theano.clone(x - y, {x: y, y: x}).eval({x: ROW, y: 2 * ROW}).tolist() == [0, 1, 2]
    assert function([], x.sum(), givens=[(x, ROW)])() == 3


def test_copies():
    state, other, x = shared(0.0), shared(100.0), T.scalar()
    f = function([x], state, updates={state: state + x})
    f.copy(swap={state: other})(1)
    f.copy(delete_updates=True)(1)
    assert (state.get_value(), other.get_value()) == (0, 101)
    for twin in (pickle.loads(pickle.dumps(f)), copy.deepcopy(f)):
        assert [twin(2), twin(2), state.get_value()] == [0, 2, 0]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "float32"])
def test_every_dtype_goes_in_and_comes_out(dtype):
    x, array = T.matrix(dtype=dtype), np.array([[0, 1], [1, 1]], dtype)
    state = shared(array)
    result = function([x], T.maximum(x, state).T, updates={state: x[::-1]})(np.asfortranarray(array)[::-1])
    np.testing.assert_array_equal(result, np.ones((2, 2), dtype), strict=True)
    np.testing.assert_array_equal(state.get_value(), array, strict=True)


def test_no_result_shares_memory():
    x, state, given = T.vector(), shared(ROW), ROW.copy()
    twice, table = x * 2, T.constant(np.arange(1000.0))
    f = function(
        [x], [x, x.T, x[:], state, state.reshape((1, 3)), twice, twice, table, table[:5]], updates={state: twice}
    )
    arrays = [*f(given), *f(given), given, state.get_value(borrow=True), state.get_value(), table.data]
    assert not any(np.shares_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])
    assert all(each.flags.writeable for each in arrays)
    assert given.tolist() == [0, 1, 2]


def test_a_value_is_copied_unless_it_is_borrowed():
    given = np.ones((3, 3))
    copied, borrowed, x = shared(given), shared(given, borrow=True), T.matrix()
    f = function([x], [T.dot(x, 2 * copied)[0, 0], T.dot(x, 2 * borrowed)[0, 0]])
    assert f(np.eye(3)) == [2, 2]
    given += 1
    copied.get_value()[...] = 9
    assert f(np.eye(3)) == [2, 4]
    view = copied.get_value(borrow=True)[0]
    for value in (5, 6):
        view[...] = value
        assert f(np.eye(3))[0] == 2 * value
    view[...] = 7
    del view
    assert f(np.eye(3))[0] == 14
    borrowed.set_value(np.zeros((3, 3)))
    assert (f(np.eye(3))[1], given[0, 0]) == (0, 2)


def test_an_update_does_not_write_into_what_is_lent():
    zeros, x = np.zeros(3), T.vector()
    a, b = shared(zeros, borrow=True), shared(zeros, borrow=True)
    f = function([x], updates={a: a + x[::-1] + 1, b: b - 1})
    f(ROW)
    f(a.get_value(borrow=True))
    assert [a.get_value().tolist(), b.get_value().tolist(), zeros.tolist()] == [[5, 5, 5], [-2, -2, -2], [0, 0, 0]]


@pytest.mark.parametrize(
    ("variable", "given", "message"),
    [
        (T.fvector, ROW, "is float64, which a TensorType.float32, vector. cannot hold without loss"),
        (T.fvector, [0.1], "cannot hold without loss"),
        (T.ivector, [1.5], "cannot hold without loss"),
        (T.bscalar, 300, "cannot hold without loss"),
        (T.dmatrix, ROW, r"has the shape \(3,\), but a TensorType.float64, matrix. has 2 axes"),
        (T.drow, np.ones((2, 2)), "has the shape .* size 1 on its broadcastable axes"),
        (T.dvector, ["a"], "must be an array of float64, got list"),
        (T.dvector, shared(ROW), "is the symbolic variable"),
    ],
)
def test_a_wrong_argument_is_named(variable, given, message):
    f = function([T.scalar(), x := variable("x")], x, on_unused_input="ignore")
    with pytest.raises(TypeError, match=rf"{here(-1)}: argument 1 \(x\) .*{message}"):
        f(0, given)


def test_arguments_that_lose_nothing_or_may():
    x = T.fvector()
    assert function([x], x)([1, 0.5]).dtype == function([x], x)(np.ones(2, "int16")).dtype == "float32"
    assert function([x], x, allow_input_downcast=True)(ROW / 3).dtype == "float32"
    with pytest.raises(TypeError, match="must be an array of float32, got list"):
        function([In(x, strict=True)], x)([1.0])


def test_a_wrong_shape_names_the_node_and_the_arguments():
    x, w = T.matrix("x"), shared(np.ones((4, 2)), "w")
    y, built = T.dot(T.tanh(x), w), here()
    f = function([x], y, updates={w: w + 1})
    with pytest.raises(
        ValueError, match=rf"(?s){built}: dot\(.*w: float64\[4, 2\]\).*call at .*, with x: float64\[5, 3\]"
    ):
        f(np.ones((5, 3)))
    assert (w.get_value() == 1).all()


def test_only_a_broadcastable_axis_is_repeated():
    a, b = T.matrices(2)
    with pytest.raises(ValueError, match=r"(?s)the sizes 2 and 1 differ, on axis 0.*addbroadcast"):
        function([a, b], a + b)(np.ones((2, 3)), np.ones((1, 3)))
    with pytest.raises(ValueError, match="is broadcastable, so its size must be 1"):
        function([a], T.addbroadcast(a, 0))(np.ones((2, 3)))


def test_a_fault_inside_a_loop_names_its_line():
    x, places, count = T.vector("x"), T.lvector(), shared(0)

    def step(at):
        return x[at] * 2

    line = here(2)
    f = function([x, places], theano.scan(step, places)[0], updates={count: count + 1})
    with pytest.raises(IndexError, match=rf"made at .*{line}: the index 7 is outside an axis of 3"):
        f(ROW, [0, 7])
    assert (f(ROW, [-1]).tolist(), count.get_value()) == ([4], 1)


def test_mistakes_in_building():
    x, y, state = T.vector("x"), T.vector("y"), shared(np.float32(0), "state")
    total, built = x + y, here()
    for build, kind, message in [
        (
            lambda: function([x], total),
            theano.gof.MissingInputError,
            rf"y is not an input .* add \(made at .*{built}\)",
        ),
        (lambda: function([x, y], x), theano.compile.UnusedInputError, "nothing needs input 1, y"),
        (lambda: function(x, x), TypeError, "must be a list"),
        (lambda: function([state], state), TypeError, "state cannot be an input"),
        (lambda: function([x], updates={x: x}), TypeError, "only a shared variable can be updated"),
        (
            lambda: function([x], updates={state: x.sum()}),
            TypeError,
            "the update of state must be a TensorType.float32",
        ),
        (lambda: function([], updates=[(state, state), (state, state)]), ValueError, "updated twice"),
        (lambda: T.grad(total, x), TypeError, "the cost must be a scalar"),
        (lambda: T.grad(x.sum(), y), theano.gradient.DisconnectedInputError, "does not depend on y"),
        (
            lambda: T.grad(theano.gradient.undefined_grad(x).sum(), x),
            theano.gradient.NullTypeGradError,
            "undefined_grad",
        ),
        (lambda: bool(x.sum() > 0), TypeError, "has no value until a function runs"),
        (lambda: list(x), TypeError, "cannot iterate over x"),
        (lambda: x[0.5], TypeError, "an index must be of integers"),
        (lambda: T.zeros((x.shape[0] / 2,)), TypeError, "divide with //"),
        (
            lambda: theano.scan(lambda a: a * shared(1.0, "w"), x, strict=True),
            theano.gof.MissingInputError,
            "not use w",
        ),
        (
            lambda: theano.scan(lambda a, s: s + a, x, np.float32(0)),
            ValueError,
            "its initial state gives a TensorType.float32",
        ),
        (lambda: theano.scan(lambda: x), ValueError, "needs a sequence or n_steps"),
    ]:
        with pytest.raises(kind, match=rf"(?s)test_functions.py:\d+: .*{message}"):
            build()


def test_a_size_is_a_constant_until_it_has_had_two_values(plans):
    x, w = T.matrix(), shared(np.ones(3))
    f = function([x], T.dot(x, w).sum())
    for rows in (2, 2, 5, 1, 0, 9):
        assert f(np.ones((rows, 3))) == 3 * rows
    assert [len(each.symbols) for each in plans] == [0, 1]
    for width in (4, 6, 7):
        w.set_value(np.ones(width))
        assert f(np.ones((2, width))) == 2 * width
    assert len(plans) == 3


def test_gradients_that_are_asked_for_one_by_one_share_their_loops(plans):
    x, weights = T.matrix(), [shared(np.eye(3) * k) for k in (0.5, 0.25)]
    states, _ = theano.scan(lambda x, h: T.tanh(T.dot(x, weights[0]) + T.dot(h, weights[1])), x, T.zeros((3,)))
    cost = -T.log(T.nnet.softmax(states)[:, 0]).sum()
    function([x], cost, updates=[(w, w - T.grad(cost, w)) for w in weights])(np.ones((4, 3)))
    assert sorted(each.op.schedule.backwards for each in plans[0].graph.values if isinstance(each.op, Scan)) == [
        False,
        True,
    ]


def test_the_number_of_steps():
    x, n = T.vector(), T.iscalar()
    sums, _ = theano.scan(lambda a, total: total + a, x, np.float64(0), n_steps=n)
    f = function([x, n], [sums, T.grad(sums.sum(), x)])
    assert [each.tolist() for each in f(ROW, 0) + f(ROW, 2)] == [[], [0, 0, 0], [0, 1], [2, 1, 0]]
    for steps, message in [(-1, "n_steps is -1"), (4, "scan")]:
        with pytest.raises(ProgramError, match=message):
            f(ROW, steps)
    with pytest.raises(ProgramError, match="last_step"):
        function([x, n], sums[-1])(ROW, 0)


def numerically(f, x):
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6
    return np.reshape([(f(x + step) - f(x - step)) / 2e-6 for step in steps], x.shape)


def twice_through_a_loop(x):
    states, _ = theano.scan(lambda row, h: T.tanh(row + h * h[::-1]), x[1:], x[0])
    return (T.grad((states**2).sum(), x) ** 2).sum()


def stopping_early(x):
    sums, _ = theano.scan(lambda row, s: (s + row**2, theano.scan_module.until(s.sum() > 0.2)), x, T.zeros_like(x[0]))
    return T.sin(sums).sum()


def a_loop_in_a_branch(x):
    return ifelse(x.sum() < 99, theano.scan(lambda row, h: h * row + 1, x, x[0])[0].sum(), x.max())


@pytest.mark.parametrize("build", [twice_through_a_loop, stopping_early, a_loop_in_a_branch])
def test_gradients_for_which_theano_is_no_guide(build):
    x, values = T.matrix(), np.random.default_rng(0).uniform(-1, 1, (5, 2))
    f = function([x], [cost := build(x), T.grad(cost, x)])
    np.testing.assert_allclose(f(values)[1], numerically(lambda each: f(each)[0], values), rtol=1e-6, atol=1e-8)


def test_a_long_chain_needs_no_recursion():
    y = x = T.scalar()
    for _ in range(1500):
        y = 1 - y * 0.5
    with interpreting():
        assert function([x], y)(0.0) == pytest.approx(2 / 3)
    assert T.grad(y, x).owner is not None


def test_a_dense_layer_trains_rightly_on_every_small_batch():
    """Few rows have schedules of their own, with half strips and with the weights shared out by rows."""
    random = np.random.default_rng(0)
    x, w = T.matrix(), shared(expected := random.normal(size=(600, 70)))
    y = T.dot(x, w)
    f = function([x], y, updates={w: w - 1e-4 * T.grad((y**2).sum() / 2, w)})
    for rows in (*range(1, 15), 255, 256):
        batch = random.normal(size=(rows, 600))
        np.testing.assert_allclose(f(batch), batch @ expected, atol=1e-11)
        expected = expected - 1e-4 * batch.T @ (batch @ expected)
    np.testing.assert_allclose(w.get_value(), expected, atol=1e-12)


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs" / "theano.md").read_text("utf-8")
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out == "[1. 1.]\n"
