"""Expected values are what NumPy 1.21 gave."""

import math
import traceback

import numpy as np
import pytest

from headrace.legacy.compiling import compile_script

pytestmark = pytest.mark.filterwarnings("error")


def execute(source, **names):
    namespace = {"math": math, "np": np, **names}
    exec(compile_script(source.encode(), "script.py"), namespace)
    return namespace


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("result = float(a)", 2.5),
        ("result = float(np.array([a]))", 2.5),
        ("result = float(*[a])", 2.5),
        ("result = int(a)", 2),
        ("result = complex(a, a)", 2.5 + 2.5j),
        ("result = math.isnan(a)", False),
        ("result = math.pow(a, 2)", 6.25),
        ("from math import floor as down; result = down(a)", 2),
        ("result = list(map(float, [a, '1']))", [2.5, 1.0]),
        ("result = list(map(int, np.split(a.ravel(), 1)))", [2]),
        ("result = '%f' % a", "2.500000"),
        ("result = '%d %.3f %s' % (7, a, 'x')", "7 2.500 x"),
        ("result = '%*d%%' % (3, a)", "  2%"),
        ("result = '%(k)g' % {'k': a}", "2.5"),
        ("result = ('%g' + '!') % a", "2.5!"),
        ("result = '%g'; result %= a", "2.5"),
        ("rows = [['%g']]; rows[0][0] %= a; result = rows[0][0]", "2.5"),
        ("class C:\n __s = '%g'\n def f(self):\n  self.__s %= a\n  return self.__s\nresult = C().f()", "2.5"),
        ("result = f'{float(a):.2f}'", "2.50"),
        ("z = np.zeros(2); z[0] = a; z[0] += a; result = z.tolist()", [5.0, 0.0]),
    ],
)
def test_one_element_array_is_a_number(source, expected, shape):
    result = execute(source, a=np.full(shape, 2.5, "float32"))["result"]
    assert result == expected
    assert type(result) is type(expected)


@pytest.mark.parametrize(
    "source",
    [
        "result = '%s %r %6s' % (a, a, a)",
        "result = '%s' % a",
        "result = 'no fields' % a",
        "result = '%s' % {'k': a}",
        "result = '%(k)s' % {'k': a}",
        "n = 3; result = (7 % n, a % n, n % a, (a + 1) % a, a % (n, 2))",
        "b = result = a.copy(); b %= a",
        "box = [a.copy()]; result = box[0]; box[0] %= a",
        "float = repr; result = float(a), list(map(float, [a]))",
        "result = (lambda int: int(a))(np.shape)",
        "result = np.exp(a), int('ff', 16), int('11', base=2), int()",
        "result = float(np.ma.array([1.5])), list(map(float, '1 2'.split()))",
        "result = {}; result['k'] = a",
        "result = np.empty(1, object); result[0] = a",
        "result = np.zeros((2, 2)); result[0] = a; result[result == 0] = a + 1",
        "result = []\ndef f(x):\n result.append(x)\n return x\nf('%s') % f(1); f(['%s'])[f(0)] %= f(2)",
        "result = " + "+".join(["int(a[0])"] * 900),
    ],
    ids=lambda source: source[:50],
)
def test_other_code_means_what_it_did(source):
    plain = {"np": np, "a": np.array([0.5], "float32")}
    exec(source, plain)
    assert repr(execute(source, a=np.array([0.5], "float32"))["result"]) == repr(plain["result"])


def test_one_key_is_both_text_and_number():
    assert execute("result = '%(k)s %(k).1f' % {'k': np.array([0.5])}")["result"] == "[0.5] 0.5"


@pytest.mark.parametrize("size", [0, 2])
@pytest.mark.parametrize("source", ["float(a)", "int(a)", "'%f' % a", "'%d %f' % (1, a)", "math.exp(a)"])
def test_other_sizes_still_raise(source, size):
    with pytest.raises(TypeError):
        execute(source, a=np.ones(size))


def test_error_is_raised_on_the_users_line():
    with pytest.raises(ValueError) as caught:
        execute("'Docstring.'\nx = [\n    1,\n    float(text),\n]", text="loss")
    innermost = traceback.extract_tb(caught.tb)[-1]
    assert (innermost.filename, innermost.lineno) == ("script.py", 4)


def test_functions_for_numba_are_left_alone():
    namespace = execute("@njit(cache=True)\ndef f(i, n):\n    return int(i) % n", njit=lambda cache: lambda f: f)
    assert namespace["f"].__code__.co_names == ("int",)
