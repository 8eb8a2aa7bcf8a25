"""Routines give the same results translated as they do in Python."""

import numpy as np
import pytest
from graphs import BATCH, Function

from headrace import graph as g
from headrace.errors import ProgramError
from headrace.runtime.executable import CheckFailed

LIMIT = 3


def halves(x):
    low = x // 2
    return low, x - low


def everything(row, x, counts, out, flags, *, scale, width):
    total = 0
    for i in range(x.shape[1] - 1, -1, -2):
        if x[row, i] < 0 and not counts[row, i] % 3:
            continue
        total += x[row, i] * scale if 0 < i <= LIMIT else max(counts[row, i], 1, -x[row, i]) / 4
        if total > 5:
            break
    a, b = halves(counts[row, 0])
    a, b = b, a
    place = 0
    while place < width and (counts[row, place] > -2 or place == 0):
        place += 1
    out[row, 0], out[row, 1] = total, np.exp(-abs(x[row, 0])) + np.log(1 + a**2) - np.sqrt(abs(b))
    out[row, 2] = min(np.inf, float(place)) + int(x[row, 1]) + (counts[row, 1] >> 1 & 6 ^ len(x))
    flags[row] = a != b


def test_each_construct():
    def build(x, counts):
        outputs = [((BATCH, 4), "float32"), ((BATCH,), "bool")]
        return g.routine(everything, [x, counts], outputs, items=BATCH, work=BATCH * 10**5, scale=1.5, width=7)

    Function(build, (BATCH, 7), ((BATCH, 7), "int32")).check(batches=(0, 1, 200))


def look_up(item, table, index, out):
    assert table[0] >= 0, "the table starts below zero"
    out[item] = table[index[item]]


@pytest.mark.parametrize(("first", "index"), [(0, 4), (0, -1), (-1, 0)])
def test_a_bad_index_or_a_false_assertion_fails_the_step(first, index):
    function = Function(lambda *xs: g.routine(look_up, xs, [((1,), "float32")]), (4,), ((1,), "int64"))
    arrays = [np.full(4, first, "float32"), np.array([index])]
    with pytest.raises(CheckFailed):
        function.compiled()(arrays)
    if first < 0:
        with pytest.raises(ProgramError, match="starts below zero"):
            function.interpreted(arrays)


def with_a_list(item, out):
    out[0] = sum([1, 2])


def test_other_python_is_refused_by_name():
    with pytest.raises(NotImplementedError, match=r"with_a_list cannot use `\[1, 2\]`"):
        Function(lambda x: g.routine(with_a_list, [], [((1,), "int64")]), (1,)).plan()


@pytest.mark.parametrize("count", [0, 1, 7, 50])
def test_top_positions_are_those_of_a_stable_sort(count):
    x = np.random.default_rng(0).integers(0, 20, (9, 50))
    [top] = Function(lambda x: g.arg_top(x, count), ((BATCH, 50), "int64")).compiled()([x], 9)
    np.testing.assert_array_equal(top, np.argsort(-x, kind="stable")[:, :count])
