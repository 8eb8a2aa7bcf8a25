"""Settings, modes and test values."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from theano.compile.nanguardmode import NanGuardMode
from theano.configparser import change_flags
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams

from headrace.execution import devices
from headrace.theano import settings

pytestmark = pytest.mark.usefixtures("compiled_if_thorough")


@pytest.fixture
def read(monkeypatch, tmp_path):
    def read(flags="", *files):
        paths = [tmp_path / f"rc{at}" for at in range(len(files) + 1)]  # the last is missing
        for path, content in zip(paths, files):
            path.write_bytes(content)
        monkeypatch.setenv("THEANORC", ":".join(map(str, paths)))
        monkeypatch.setenv("THEANO_FLAGS", flags)
        devices._warnings_given.clear()
        return settings.from_environment()

    return read


def test_files_as_people_save_them(read, monkeypatch):
    monkeypatch.setenv("USER", "ann")
    first = b"\xef\xbb\xbf[global]\r\nfloatX = float32 ; fast\r\n\r\n# caf\xe9\r\nallow_gc=False\r\nlinker=py\r\n"
    first += b"[nvcc]\r\nfastmath=True  # yes\r\n[dnn.conv]\r\nalgo_fwd: time_once\r\n"
    first += b"[global]\r\nbase_compiledir=/c/%(USER)s"
    config = read("lib.cnmem=0.8, blas.ldflags='-la,-lb',allow_gc=1,", first, b"[global]\nlinker=c\ncxx=100%")
    assert (config.floatX, config.allow_gc, config.linker, config.cxx) == ("float32", True, "c", "100%")
    assert (config.nvcc.fastmath, config.dnn.conv.algo_fwd, config.lib.cnmem) == (True, "time_once", 0.8)
    assert (config.blas.ldflags, config.base_compiledir) == ("-la,-lb", "/c/ann")
    assert "\nscan.allow_gc = False\n" in str(config)


def test_the_default_file_is_at_home(monkeypatch, tmp_path):
    (tmp_path / ".theanorc").write_text("[global]\nfloatX=float32")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("THEANORC", raising=False)
    assert settings.from_environment().floatX == "float32"


def test_warnings(read):
    with pytest.warns(RuntimeWarning, match="no GPU to use") as caught:
        config = read("device=gpu0")
        config.device = "cuda"
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="THEANO_FLAGS: Theano has no setting floatx"):
        assert read("floatx=float32").floatX == "float64"
    with pytest.warns(UserWarning, match="profile has no value"):
        read("profile")
    with pytest.warns(UserWarning, match="no setting scan.speed"):
        config.scan.speed = 1


@pytest.mark.parametrize(
    "flag", ["floatX=float16", "cast_policy=numpy", "int_division=floatX", "device=tpu", "openmp=2", "mode=x", "cxx='"]
)
def test_refused_values(read, flag):
    with pytest.raises(ValueError, match=r"^THEANO_FLAGS: "):
        read(flag)


def test_a_broken_file_is_named(read):
    with pytest.raises(ValueError, match="rc0: cannot be read"):
        read("", b"floatX=float32")


def test_change_flags():
    @theano.change_flags({"scan.allow_gc": True}, floatX="float32")
    def inside():
        return T.matrix().dtype, theano.config.scan.allow_gc

    assert inside() == ("float32", True)
    with pytest.raises(ValueError, match="cast_policy"), change_flags(floatX="float32", cast_policy="numpy"):
        pass
    assert (theano.config.floatX, theano.config.scan.allow_gc) == ("float64", False)


@change_flags(compute_test_value="raise")
def test_test_values():
    x, w = T.matrix("x"), theano.shared(np.ones((3, 2)))
    with pytest.raises(ValueError, match=r"x, an input of \w+, has no tag.test_value"):
        x + 1
    x.tag.test_value = np.ones((4, 3), "float32")
    with pytest.raises(ValueError, match=r"test_config.py:\d+: .*dot"):
        T.dot(x, x)
    rows, _ = theano.scan(lambda row, total: total + T.dot(row, w), x, T.zeros([2]))
    assert theano.gof.op.get_test_value(rows)[-1].tolist() == [12, 12]
    cost = T.log(T.nnet.sigmoid(ifelse(x.sum() > 0, rows, -rows) * MRG_RandomStreams().binomial(rows.shape, p=1))).sum()
    slope = T.grad(cost, w)
    np.testing.assert_allclose(theano.function([x], slope)(x.tag.test_value), slope.tag.test_value)
    with change_flags(compute_test_value="ignore"):
        assert not hasattr((T.vector() + 1).tag, "test_value")


@change_flags(floatX="float32", warn_float64="warn")
def test_warn_float64():
    T.vector() * 0.1
    with pytest.warns(UserWarning, match="mul gives float64"):
        T.vector() * T.lvector()


@pytest.mark.parametrize(
    ("mode", "fails"),
    [
        ("NanGuardMode", [True, True, True]),
        (NanGuardMode(True, False, False), [True, False, False]),
        (NanGuardMode(False, True, False).excluding("fusion"), [False, True, False]),
        ("DebugMode", [True, True, False]),
        (theano.compile.get_default_mode().including("gpu"), [False] * 3),
        (theano.Mode(linker="py", optimizer=None), [False] * 3),
    ],
)
def test_modes_forbid_values(mode, fails):
    x, calls = T.scalar(), theano.shared(0)
    f = theano.function([x], T.tanh(x / (x * x)), mode, {calls: calls + 1})
    for given, does_fail in zip([0, 1e-200, 1e-11], fails):
        if does_fail:
            with pytest.raises(AssertionError, match=r"test_config.py:\d+: true_div.*its output 0 has"):
                f(given)
        else:
            f(given)
    assert calls.get_value() == fails.count(False)


def test_an_unknown_mode():
    with pytest.raises(ValueError, match="no mode 'FAST'"):
        theano.function([], mode="FAST")
