"""An edit never meets stale code."""

import os
import subprocess
import sys

import numpy as np
import pytest
from fluid.programs import fresh

from headrace import custom, fluid, theano

ONE = np.ones(1, "float32")
SCRIPT = """
import os, pickle, sys
import numpy as np
from headrace import custom, fluid, theano

by, one = int(sys.argv[1]), np.ones(1, "float32")
operators = [
    custom.composed(lambda x: x * by, name="a"),
    custom.from_numpy(lambda x: x * by, name="b"),
    custom.from_c("int c(const float *x, float *y) { *y = *x * %d; return 0; }" % by, "c"),
]
x = fluid.data("x", [1])
print(*np.ravel(fluid.Executor().run(feed={"x": one}, fetch_list=[each(x) for each in operators])))
x = theano.tensor.fvector()
print(*np.ravel(theano.function([x], [each(x) for each in operators])(one)))
if os.path.exists("loop"):
    loop = pickle.load(open("loop", "rb"))
else:
    loop = theano.function([x], theano.scan(operators[0], x)[0])
print(*loop(one))
pickle.dump(loop, open("loop", "wb"))
"""


@pytest.mark.slow
def test_across_processes(tmp_path, compiler):
    (tmp_path / "script.py").write_text(SCRIPT)
    for by in (2, 3):
        printed = subprocess.check_output([sys.executable, "script.py", str(by)], cwd=tmp_path, text=True)
        assert list(map(float, printed.split())) == [by] * 7


def test_defining_again_reaches_a_compiled_program(executor):
    y = custom.composed(lambda x: x * 2, name="times")(fluid.data("x", [1]))
    assert executor.run(feed={"x": ONE}, fetch_list=[y]) == [2]
    custom.from_numpy(lambda x: x * 3, name="times")
    assert executor.run(feed={"x": ONE}, fetch_list=[y]) == [3]


def test_a_changed_closure(executor):
    by = [0]
    times = custom.composed(lambda x: x * by[0], name="times")
    y = times(x := theano.tensor.fvector())
    for by[0] in (2, 3):
        assert theano.function([x], y)(ONE) == by[0]
        with fresh(fluid):
            assert executor.run(feed={"x": ONE}, fetch_list=[times(fluid.data("x", [1]))]) == [by[0]]


def test_c_is_compiled_once_for_each_source_header_version_and_flags(tmp_path, monkeypatch, compiler):
    log, wrapper = tmp_path / "log", tmp_path / "logging-cc"
    wrapper.write_text(f'#!/bin/sh\necho "$1" >> {log}\nexec cc "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("CC", os.fspath(wrapper))
    (tmp_path / "f.c").write_text('#include "by.h"\nint f(const float *x, float *y) { *y = BY * MORE; return 0; }')

    def result(by, more, version=""):
        (tmp_path / "by.h").write_text(f"#define BY {by}\n")
        monkeypatch.setenv("CFLAGS", f"-DMORE={more}")
        value = custom.from_c(tmp_path / "f.c", "f", version=version)(theano.tensor.constant(ONE)).eval()
        return value.item(), log.read_text().count("-shared")

    assert [result(2, 1), result(2, 1), result(3, 1), result(3, 2), result(3, 2, "b")] == [
        *((2, 1), (2, 1), (3, 2), (6, 3), (6, 4))
    ]
