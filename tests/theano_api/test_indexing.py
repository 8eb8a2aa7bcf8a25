"""Random indices, and integer arithmetic, against NumPy."""

import operator

import numpy as np
import pytest
import theano
import theano.tensor as T
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from headrace.execution import interpreting
from headrace.graph.indexing import ReplaceRows

SIZES = st.integers(0, 4)


def repeatable(count):
    return settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def variable_for(array):
    return T.TensorType(np.asarray(array).dtype, [False] * np.ndim(array))()


def numbered(shape, dtype, start=0):
    return (start + np.arange(np.prod(shape, dtype=int))).reshape(shape).astype(dtype)


class Index:
    """One index, for NumPy and for Theano, with the variables that the latter needs fed."""

    def __init__(self, draw, shape):
        self.draw, self.fed = draw, {}
        self.count = draw(st.integers(0, 3))
        before = draw(st.integers(0, len(shape)))
        after = draw(st.none() | st.integers(before, len(shape)))
        pairs = self.items(shape[:before])
        pairs += [] if after is None else [(..., ...), *self.items(shape[after:])]
        # To NumPy, an Ellipsis that stands for no axes still parts the tensors around it. To Theano, it does not.
        self.plain = tuple(x for x, _ in pairs if x is not ... or after != before)
        self.symbolic = tuple(x for _, x in pairs)

    def maybe_fed(self, value):
        if value is None or self.draw(st.booleans()):
            return value
        self.fed[variable := variable_for(value)] = value
        return variable

    def items(self, shape):
        draw, pairs = self.draw, []
        while shape:
            kind, used = draw(st.sampled_from(["slice", "slice", "number", "tensor", "mask", "new"])), 1
            inside = st.integers(-shape[0], max(shape[0] - 1, 0))
            if kind == "slice":
                ends = [draw(st.none() | st.integers(-6, 6)) for _ in range(2)]
                ends.append(draw(st.sampled_from([None, None, 1, 2, 3, -1, -2])))
                pairs.append((slice(*ends), slice(*map(self.maybe_fed, ends))))
            else:
                if kind == "new":
                    item, used = None, 0
                elif kind == "number":
                    item = draw(inside)
                elif kind == "tensor":
                    item = self.array(inside, (2,) * draw(st.integers(0, 1)) + (self.count if shape[0] else 0,), "int8")
                else:
                    used = draw(st.integers(1, len(shape)))
                    item = self.array(st.booleans(), shape[:used], "bool")
                pairs.append((item, self.maybe_fed(item)))
            shape = shape[used:]
        return pairs

    def array(self, elements, shape, dtype):
        return np.array([self.draw(elements) for _ in np.ndindex(shape)], dtype).reshape(shape)


def changes(x, index, y):
    """What indexing, `set_subtensor` and `inc_subtensor` give."""
    replaced, added = x.copy(), x.copy()
    replaced[index] = y
    np.add.at(added.reshape(-1), numbered(x.shape, int)[index], y)
    return [x[index], replaced, added]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check_an_index(data):
    shape = tuple(data.draw(st.lists(SIZES, min_size=1, max_size=4)))
    array, index = numbered(shape, data.draw(st.sampled_from(T.all_dtypes))), Index(data.draw, shape)
    try:
        part = array[index.plain]
    except IndexError:
        return
    arrays = [each for each in index.plain if isinstance(each, np.ndarray)]
    if len(arrays) > 1 and any(each.dtype == bool and each.sum() == 1 for each in arrays):
        return  # NumPy repeats a mask's only position to match the other indices, which we refuse
    new = numbered(part.shape[data.draw(st.integers(0, part.ndim)) :], array.dtype, start=7)
    x, y = variable_for(array), variable_for(new)
    taken = (x if data.draw(st.booleans()) else T.maximum(x, x))[index.symbolic]
    outputs = [taken, T.set_subtensor(taken, y), T.inc_subtensor(taken, y)]
    found = theano.function([x, y, *index.fed], outputs)(array, new, *index.fed.values())
    assert_same(found, changes(array, index.plain, np.broadcast_to(new, part.shape)))


@repeatable(100)
@given(st.data())
def test_random_indices(data):
    with interpreting():
        check_an_index(data)


@pytest.mark.slow
@repeatable(25)
@given(st.data())
def test_random_indices_compiled(data):
    check_an_index(data)


INDICES = {
    "rows": lambda i, ids, x: ids,
    "fed ends": lambda i, ids, x: np.s_[i:, :-i],
    "some rows backwards": lambda i, ids, x: np.s_[i::-2],
    "fed step": lambda i, ids, x: np.s_[..., :: i - 2],
    "apart": lambda i, ids, x: np.s_[ids, None, ids],
    "mask": lambda i, ids, x: x % 3 > 0,
}


@pytest.mark.parametrize("name", INDICES)
def test_one_compiled_function_takes_any_size(name):
    x, i, ids = T.dmatrix(), T.lscalar(), T.lvector()
    part = x[INDICES[name](i, ids, x)]
    outputs = [part, T.set_subtensor(part, 2 * part), T.inc_subtensor(part, 2 * part)]
    function = theano.function([x, i, ids], outputs, on_unused_input="ignore")
    calls = [((5, 4), 3, [1, -1, 1]), ((1, 1), 0, [0]), ((0, 3), 1, []), ((3, 0), -1, []), ((9, 33), -4, [8, 0] * 9)]
    for shape, number, listed in calls:
        array, positions = numbered(shape, "float64"), np.array(listed, "int64")
        index = INDICES[name](number, positions, array)
        assert_same(function(array, number, positions), changes(array, index, 2 * array[index]))


@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, 3],
        lambda x, i: x[[0, 1], T.stack([0, i])],
        lambda x, i: T.set_subtensor(x[i], 0),
        lambda x, i: T.inc_subtensor(x[T.stack([0, i])], 1),
        lambda x, i: T.inc_subtensor(x[:, i], 1),
    ],
)
def test_an_index_outside_names_its_line(build):
    x, i = T.dmatrix(), T.lscalar()
    function = theano.function([x, i], build(x, i), on_unused_input="ignore")
    for outside in (3, -4):
        with pytest.raises(IndexError, match=rf"test_indexing.py:{build.__code__.co_firstlineno}\b"):
            function(np.zeros((3, 3)), outside)


def test_an_empty_constant_index_compiles():
    x = T.dtensor3()
    part = x[np.zeros((2, 0), int), ...]
    results = theano.function([x], [part, T.set_subtensor(part, 1), T.inc_subtensor(part, 1)])(np.zeros((0, 2, 0)))
    assert [each.shape for each in results] == [(2, 0, 2, 0), (0, 2, 0), (0, 2, 0)]


def test_a_table_changes_in_place():
    """By repeated ids, twice over; and not at all if an id is bad."""
    expected, ids = numbered((6, 2), "float64"), T.lmatrix()
    table = theano.shared(expected.copy())
    rows = table[ids]
    stepped = T.inc_subtensor(rows, -0.25 * T.grad((rows**2).sum(), rows))
    step = theano.function([ids], updates=[(table, T.set_subtensor(stepped[0], 1))])
    for batch in ([[1, 4], [1, -2]], [[0]], np.zeros((0, 2), int)):
        step(batch)
        np.add.at(expected, np.array(batch), -0.5 * expected[np.array(batch)])
        expected[0] = 1
    with pytest.raises(IndexError):
        step([[2, 6]])
    np.testing.assert_array_equal(table.get_value(), expected)


@pytest.mark.parametrize("change", [T.inc_subtensor, T.set_subtensor])
@pytest.mark.parametrize("kind", ["ids", "batch", "twice"])
def test_an_update_replaces_rows_of_the_table_itself(change, kind):
    """Which the compiler does in place, at the cost of those rows."""
    table, ids = theano.shared(np.ones((99, 2))), T.lvector()
    rows = table[ids[0] * 2 : ids[1] * 2] if kind == "batch" else table[ids]
    changed = change(rows, -T.grad((rows**2).sum(), rows))
    step = theano.function([ids], updates=[(table, change(changed[0], 0) if kind == "twice" else changed)])
    step([1, 3])
    [native] = step._step._native.values()
    graph = native.computation([(np.dtype("int64"), (2,)), (np.dtype("float64"), (99, 2))]).graph
    [new] = graph.outputs
    assert isinstance(new.op, ReplaceRows) and new.inputs[0] in graph.inputs


ARITHMETIC = {
    T.add: np.add,
    T.mul: np.multiply,
    T.maximum: np.maximum,
    T.minimum: np.minimum,
    T.lt: np.less,
    T.ge: np.greater_equal,
    T.eq: np.equal,
    T.and_: operator.and_,
    T.or_: operator.or_,
    T.xor: operator.xor,
}
OF_NUMBERS = {T.sub: np.subtract, T.int_div: np.floor_divide, T.mod: np.mod}


@pytest.mark.parametrize("dtype", T.discrete_dtypes)
def test_compiled_arithmetic_of_integers(dtype):
    """uint64 is computed as int64, so it is only tried below 2**63."""
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1))
    edges = np.array([n for n in (low, low + 1, -7, -1, 0, 1, 2, 7, high - 1, high) if low <= n <= high], dtype)
    a, b = (each.ravel() for each in np.meshgrid(edges, edges[edges != 0]))
    x, y = T.vector(dtype=dtype), T.vector(dtype=dtype)
    pairs = ARITHMETIC | ({} if dtype == "bool" else OF_NUMBERS)
    with np.errstate(all="ignore"):
        cases = [(ours(x, y), theirs(a, b)) for ours, theirs in pairs.items()]
        cases += [(~x, ~a), (abs(x), abs(a)), (T.sqr(x), a * a), (T.switch(x, x, y), np.where(a, a, b))]
        cases += [(x / y, a / b), (T.isnan(x), np.isnan(a)), (T.cast(x, "int8"), a.astype("int8"))]
        if dtype != "bool":
            cases += [(-x, -a), (T.sgn(x), np.sign(a)), (x ** np.array(3, dtype), a**3), (T.round(x), a)]
            cases += [(x ** (y % np.array(100, dtype)), a ** (b % 100))]
    assert_same(theano.function([x, y], [ours for ours, _ in cases])(a, b), [theirs for _, theirs in cases])


def test_a_negative_power_of_an_integer_is_cut():
    x = T.lvector()
    assert (x**-3).eval({x: [1, -1, 2, 3]}).tolist() == [1, -1, 0, 0]
