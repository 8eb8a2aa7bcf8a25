"""Each elementwise function, compiled, on ordinary values and on the awkward ones."""

import math
import re

import numpy as np
import pytest
from graphs import BATCH, FLOAT_TARGETS, Function
from kernels.emulating import needs_arm_emulator, run_on_arm
from kernels.exact import EXACT, arguments, worst_ulps

from headrace import graph as g
from headrace.backends.llvm import machine
from headrace.backends.llvm.printer import print_kernel
from headrace.graph.elementwise import FUNCTIONS, apply

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 88.7, 89.0, -200.0, 1e30, -1e30, math.inf, -math.inf, math.nan]
WIDTHS = ["float32", "float64"]


def transcendentals(dtype):
    return Function(lambda x: [apply(name, x) for name in EXACT], ((BATCH,), dtype))


def assert_within_four_ulp(results):
    errors = {name: worst_ulps(name, got) for name, got in zip(EXACT, results)}
    assert all(error <= 4 for error in errors.values()), errors


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("dtype", WIDTHS)
def test_polynomials_are_within_four_ulp(dtype, target):
    x = arguments(dtype)
    assert_within_four_ulp(transcendentals(dtype).compiled(target)([x], len(x)))


@needs_arm_emulator
@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("target", ["neon", pytest.param("armv7", marks=pytest.mark.slow)])
def test_polynomials_are_within_four_ulp_on_neon(dtype, target, tmp_path):
    x = arguments(dtype)
    assert_within_four_ulp(run_on_arm(transcendentals(dtype), target, [x], tmp_path))


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("dtype", WIDTHS)
def test_a_result_depends_on_neither_its_neighbours_nor_its_lane(dtype, target):
    x, run = arguments(dtype)[:500], transcendentals(dtype).compiled(target)
    alone = [run([x[at : at + 1].copy()], 1) for at in range(len(x))]
    np.testing.assert_array_equal(np.concatenate(alone, axis=1), run([x], len(x)))


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("dtype", WIDTHS)
def test_floor_is_exact(dtype, target):
    all_whole = 2.0 ** np.finfo(dtype).nmant
    edges = np.array([0.5, 1.5, 2.5, all_whole - 0.5, all_whole, all_whole + 1], dtype)
    x = np.concatenate([arguments(dtype), edges, -edges])
    [got] = Function(g.floor, ((BATCH,), dtype)).compiled(target)([x], len(x))
    np.testing.assert_array_equal(got, np.floor(x))
    assert np.all((np.signbit(got) == np.signbit(x)) | np.isnan(x))


def whole_powers(x):
    return [g.power(x, exponent) for exponent in range(-8, 9) if exponent]


@pytest.mark.parametrize("dtype", WIDTHS)
def test_whole_powers(dtype):
    x = np.array([*SPECIAL, *np.linspace(-9, 9, 100)], dtype)
    function = Function(whole_powers, ((len(x),), dtype))
    for got, expected in zip(function.compiled()([x]), function.interpreted([x])):
        np.testing.assert_allclose(got, expected, rtol=5 * np.finfo(dtype).eps)


@pytest.mark.parametrize("target", ["avx512", "avx2", "sse2", "neon"])
@pytest.mark.parametrize("dtype", WIDTHS)
def test_maths_is_vector_code(dtype, target):
    def build(x):
        casts = [g.cast(g.cast(x, other), dtype) for other in (*WIDTHS, "int32", "bool")]
        functions = [apply(name, x) for name in ("exp", "log", "tanh", "erf", "sqrt", "floor")]
        return sum([*casts, *functions, *whole_powers(x)], g.where(x < 1, x, 2 * x))

    calls = r"callq?|bl"
    scalars = (
        r"v?(add|sub|mul|div|sqrt|round|ucomi|fn?madd\d+)s[sd]|v?cvt\w*s[sd]\w*|(f(?!mov)\w+|[su]cvtf)\s+[sdwx]\d+,"
    )
    for kernel in Function(build, ((1024,), dtype)).kernels(target, threads=1):
        text = machine.assembly(print_kernel(kernel), machine.machine_for(target))
        found = {each[1] for each in re.finditer(rf"^\t({calls}|{scalars})\s", text, re.MULTILINE)}
        assert not found


def every_function(kind):
    def build(x, y):
        unary = {name for name in FUNCTIONS if name == "erf" or getattr(getattr(np, name, None), "nin", 0) == 1}
        names = [
            name for name, each in FUNCTIONS.items() if kind in each.kinds and name not in ("where", "right_shift")
        ]
        return [apply(name, x) if name in unary else apply(name, x, y) for name in names]

    return build


@pytest.mark.parametrize("target", FLOAT_TARGETS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int32", "int64", "uint8", "bool"])
def test_awkward_values_behave_as_in_numpy(dtype, target):
    kind = np.dtype(dtype).kind
    values = (
        SPECIAL
        if kind == "f"
        else [0, 1]
        if kind == "b"
        else [0, 1, 2, 7, -1, -7, np.iinfo(dtype).min, np.iinfo(dtype).max]
    )
    x, y = (np.ascontiguousarray(each.ravel()) for each in np.meshgrid(*[np.array(values).astype(dtype)] * 2))
    function = Function(every_function(kind), ((len(x),), dtype), ((len(x),), dtype))
    for value, got, expected in zip(function.outputs, function.compiled(target)([x, y]), function.interpreted([x, y])):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-37, err_msg=value.op.name)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=value.op.name)


def test_casts():
    dtypes = ["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]
    function = Function(
        lambda *xs: [g.cast(x, dtype) for x in xs for dtype in dtypes], *[((11,), each) for each in dtypes]
    )
    arrays = [np.array([0, 1, 2.9, 100, 7, 0.5, 3, 126, 9, 0, 64]).astype(dtype) for dtype in dtypes]
    for got, expected in zip(function.compiled()(arrays), function.interpreted(arrays)):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_maximum_keeps_nan_wherever_it_stands():
    x = np.where(np.eye(37), np.nan, 1).astype("float32")
    rows, columns = Function(lambda x: [g.reduce_max(x, [1]), g.reduce_min(x, [0])], (37, 37)).compiled()([x])
    assert np.isnan(rows).all() and np.isnan(columns).all()


def test_a_long_sum_does_not_drift():
    x = np.full(1 << 25, 0.1, "float32")
    [mean] = Function(g.reduce_mean, (BATCH,)).compiled(threads=1)([x], len(x))
    assert mean == pytest.approx(0.1, rel=1e-4)


def test_a_strided_sum_in_uneven_parts_takes_each_term_once():
    total = Function(lambda x: g.reduce_sum(g.slice_axis(x, 1, 0, 1)), (BATCH, 3)).compiled()
    for rows in (70_001, 485_291):
        assert total([np.ones((rows, 3), "float32")], rows) == [rows]


def test_random_bits_are_the_same_compiled_and_interpreted():
    def build(seed):
        return g.random.uniform(g.random.make_key(seed, 7), (BATCH, 13), g.FLOAT32)

    function, seed = Function(build, ((), "int64")), np.array(2**40 + 3)
    np.testing.assert_array_equal(function.compiled()([seed], 99)[0], function.interpreted([seed], 99)[0])


def test_top_positions_keep_ties_in_order_and_put_nan_first():
    x = np.array([[1, 3, 3, np.nan, -np.inf, 3], [0, 0, 0, 0, 0, 0], [1, 2, 3, 4, 5, 6]], "float32")
    function = Function(lambda x: g.arg_top(x, 4), (BATCH, 6))
    for [positions] in (function.compiled()([x], 3), function.interpreted([x], 3)):
        assert positions.tolist() == [[3, 1, 2, 5], [0, 1, 2, 3], [5, 4, 3, 2]]
