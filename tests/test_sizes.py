import operator

from hypothesis import given
from hypothesis import strategies as st

from headrace.sizes import Symbol, bounds_of, evaluate, flatten_index, largest, smallest, stride_along, unflatten_index

N, M, SMALL = Symbol("n"), Symbol("m"), Symbol("small", limit=4)

leaves = st.sampled_from([N, M, SMALL]) | st.integers(-9, 9)
divisors = st.integers(1, 12) | st.sampled_from([(operator.add, N, 1), (operator.add, M, 3)])
trees = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from([operator.add, operator.sub, operator.mul, largest, smallest]), inner, inner)
        | st.tuples(st.sampled_from([operator.floordiv, operator.mod]), inner, divisors)
    ),
    max_leaves=8,
)


def build(tree, values):
    return (
        tree[0](build(tree[1], values), build(tree[2], values)) if isinstance(tree, tuple) else values.get(tree, tree)
    )


@given(trees, st.integers(0, 50), st.integers(0, 50), st.integers(0, 3))
def test_the_normal_form_keeps_the_value_and_bounds_it(tree, n, m, small):
    values = {N: n, M: m, SMALL: small}
    size, expected = build(tree, {}), build(tree, values)
    assert evaluate(size, values) == expected
    low, high = bounds_of(size)
    assert low <= expected <= high


def test_equal_sizes_have_one_form():
    assert (N + 1) * (N - 1) == N * N - 1
    assert N * 784 // 16 == 49 * N
    assert N * M * 6 // (2 * M) == 3 * N
    assert (4 * N + SMALL) // 4 == N
    assert (4 * N + SMALL) % 4 == SMALL
    assert N // 2 // 3 == N // 6


def test_flattening_undoes_unflattening():
    shape = (M, 5, 7)
    assert flatten_index(unflatten_index(N, shape), shape) == N


def test_stride():
    assert stride_along(3 * N * M + SMALL, N) == 3 * M
    assert stride_along(M // 2, N) == 0
    assert stride_along(N // 2, N) is None
    assert stride_along(N * N, N) is None
