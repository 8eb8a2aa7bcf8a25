import numpy as np
import pytest

from headrace import custom, fluid, theano
from headrace.errors import ProgramError
from headrace.fluid import layers

X = np.ones((3, 2), "float32")


def raises_at(source, message):
    """The error must quote a line of this file."""
    return pytest.raises(ProgramError, match=rf"(?s)test_bad_input.py:\d+: .*{message}.*\n    [^\n]*{source}")


def assert_fails_and_keeps_parameters(executor, operator, failure):
    loss = layers.mean(layers.fc(operator(layers.fc(fluid.data("x", [None, 2]), 2)), 1))
    fluid.optimizer.SGD(0.1).minimize(loss)
    executor.run(fluid.default_startup_program())
    tensors = [fluid.global_scope().find_var(x.name).get_tensor() for x in loss.block.all_parameters()]
    before = [np.array(each) for each in tensors]
    with failure:
        executor.run(feed={"x": X}, fetch_list=[loss])
    np.testing.assert_equal([np.array(each) for each in tensors], before)


@pytest.mark.parametrize(
    ("backward", "source", "message"),
    [
        (lambda x, y, dy: dy[0], "dy", r"must be float32\[3, 2\], got float32\[2\]"),
        (lambda x, y, dy: dy > 0, "dy > 0", r"got bool\[3, 2\]"),
        (lambda x, y, dy: (dy, dy), "dy, dy", "must give 1 result, got 2"),
        (lambda x, y, dy: dy[7], "dy", r"\(float32\[3, 2\], .*\): IndexError"),
    ],
)
def test_the_last_call_of_a_step_fails(executor, backward, source, message):
    same = custom.from_numpy(lambda x: x, name="same")
    same.gradient(backward)
    assert_fails_and_keeps_parameters(executor, same, raises_at(source, f"the gradient of same.*{message}"))


def test_a_status_from_c(executor, compiler):
    picky = custom.from_c("int picky(const float *x, float *y) { return 7; }", "picky")
    picky.gradient(custom.composed(lambda x, y, dy: dy))
    assert_fails_and_keeps_parameters(executor, picky, raises_at("int picky", "picky: failed with the status 7"))


def test_a_forgotten_result():
    with raises_at("None", r"nothing: result 0 must be float32\[3, 2\], got NoneType"):
        custom.from_numpy(lambda x: None, name="nothing")(theano.tensor.constant(X)).eval()


def test_no_gradient(executor):
    opaque = custom.from_numpy(np.sort, name="opaque")
    assert_fails_and_keeps_parameters(executor, opaque, raises_at("operator", "opaque .* has no gradient"))
    x = theano.tensor.fmatrix()
    for y in (opaque(x), theano.scan(opaque, x)[0]):
        with pytest.raises(ProgramError, match=r"opaque .* has no gradient"):
            theano.grad(y.sum(), x).eval({x: X})
    opaque.gradient(lambda x, y, dy: dy * x)
    with pytest.raises(ProgramError, match=r"the gradient of opaque .* has no gradient"):
        theano.grad(theano.grad(opaque(x).sum(), x).sum(), x).eval({x: X})


@pytest.mark.parametrize(
    ("function", "source", "message"),
    [
        (lambda x: custom.op.sigmod(x), "sigmod", "no operator called sigmod"),
        (lambda x: custom.op.dropout(x), "dropout", "is random"),
        (lambda x: custom.op.reduce_sum(x, axis=0), "axis=0", "reduce_sum: has no attribute axis"),
        (lambda x: custom.op.matmul(x, x), "matmul", r"bad\(float32\[3, 2\]\): matmul: "),
        (lambda x: x if x > 0 else -x, "if x > 0", "not known until the program runs"),
        (lambda x, y: x, "x, y", "missing 1 required"),
        (lambda x: 1.0, "1.0", "result 0 must be computed from its inputs"),
    ],
)
def test_faults_in_a_composed_function(function, source, message):
    with raises_at(source, message):
        custom.composed(function, name="bad")(fluid.data("x", [3, 2]))
    assert not fluid.default_main_program().global_block().ops


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (1, "like is 1, but it has 1 inputs"),
        (lambda x: x.shape, "like must give a"),
        (lambda x: ((-1, 2), x.dtype), "negative size"),
        (lambda x: (x.shape, "complex64"), "complex64, which is not among"),
    ],
)
def test_faults_in_like(like, message):
    with raises_at("like=like", message):
        custom.from_numpy(lambda x: x, name="bad", like=like)(fluid.data("x", [None, 2]))


def test_names_and_arguments():
    x = fluid.data("x", [3, 2])
    with raises_at("relu", "built-in operator of this name"):
        custom.composed(lambda x: x, name="relu")
    with raises_at("lambda", "needs a name"):
        custom.composed(lambda x: x)(x)
    first = custom.composed(lambda x: x * 2, name="times")
    first(x)
    second = custom.composed(lambda x: x * 3, name="times")
    for each in (first, second):
        with raises_at("each", "defined more than once"):
            each(x)
    with pytest.raises(TypeError, match="takes Fluid's or Theano's variables, got ndarray"):
        second(X)
    with raises_at("by=x", "attributes are numbers"):
        second(x, by=x)


def test_a_compilers_error_has_the_scripts_line(compiler):
    source = """
    int broken(const float *x, float *y) {
        *y = undeclared;
        return 0;
    }
    """
    line = test_a_compilers_error_has_the_scripts_line.__code__.co_firstlineno + 3
    with pytest.raises(ProgramError, match=rf"test_bad_input.py:{line}:\d+: error: .*undeclared"):
        custom.from_c(source, "broken")


@pytest.mark.parametrize(
    ("source", "attributes", "message"),
    [
        ("missing.c", {}, "cannot read missing.c"),
        ("int g(const float *x, float *y) { return 0; }", {}, "defines no function f"),
        ("static int f(const float *x, float *y) { return 0; }", {}, "no symbol f"),
        ("int h(void); int f(const float *x, float *y) { return h(); }", {}, "undefined symbol: h"),
        ("int f(const void *x, float *y) { return 0; }", {}, "cannot take the parameter `const void"),
        ("int f(float *x, float *y) { return 0; }", {}, "needs an input"),
        ("int f(const float *x, float *y, int x_size) { return 0; }", {}, "must be an int64_t"),
        ("int f(const double *x, double *y) { return 0; }", {}, r"takes float64, got float32\[-1, 2\]"),
        ("int f(const float *x, const float *w, float *y) { return 0; }", {}, "has 2 inputs and 1 outputs"),
        ("int f(const float *x, float *y, int64_t x_dim2) { return 0; }", {}, "takes x_dim2, but x is"),
        ("int f(const float *x, float *y, int64_t n) { return 0; }", {}, r"takes the attributes \['n'\]"),
        ("int f(const float *x, float *y, int n) { return 0; }", {"n": 2**40}, "cannot hold"),
    ],
)
def test_faults_in_c(compiler, source, attributes, message):
    with raises_at("", message):
        custom.from_c(source, "f")(fluid.data("x", [None, 2]), **attributes)


def test_no_compiler(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with raises_at("from_c", "needs a C compiler, and no-such-cc was not found"):
        custom.from_c("int f(const float *x, float *y) { return 0; }", "f")


def test_data_needs_no_gradient_even_in_a_loop():
    opaque = custom.from_numpy(lambda x: x * 2, name="opaque")
    x, w = theano.tensor.fmatrix(), theano.tensor.fvector()
    totals, _ = theano.scan(lambda row, total: total + opaque(row) * w, x, w * 0)
    np.testing.assert_equal(theano.grad(totals[-1].sum(), w).eval({x: X, w: X[0]}), [6, 6])
