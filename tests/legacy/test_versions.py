"""Which Python a program is taken for, and what happens at the borders of translation."""

import pytest
from legacy.launching import HEADRACE, HEADRACE_RUN, launch, printed, write

HALF = "print(1 / 2)\n"
OLD = "def old():\n    print 'old'\n"
PATHS = """
import os.path as osp, sys
here = osp.dirname(__file__)
library = osp.join(here, '..', 'lib')
sys.path.insert(0, library)
"""


@pytest.mark.parametrize(
    ("files", "half"),
    [
        ({}, "0.5"),
        ({"main.py": HALF + OLD}, "0"),
        ({"main.py": "import a\n" + HALF, "a.py": "from p.q import old", "p/__init__.py": "", "p/q.py": OLD}, "0"),
        ({"main.py": "import p\n" + HALF, "p/__init__.py": "import q", "p/q.py": OLD}, "0"),
        ({"main.py": "import a\n" + OLD, "a.py": HALF}, "0"),
        ({"main.py": "import sys\nsys.path.append('../lib')\nimport a\n" + HALF, "../lib/a.py": OLD}, "0"),
        ({"main.py": "import paths\nimport a\n" + HALF, "paths.py": PATHS, "../lib/a.py": OLD}, "0"),
        ({"main.py": HALF + "if 1:\n\tx = 1\n        y = 2\n"}, "0"),
        ({"unused.py": OLD}, "0.5"),
        ({"main.py": "import sys\nif sys.version_info < (3,):\n    import a\n" + HALF, "a.py": OLD}, "0.5"),
        ({"main.py": "try:\n    import cPickle\nexcept ImportError:\n    xrange = range\nxrange\n" + HALF}, "0.5"),
        ({"main.py": "def unused():\n    xrange(1)\nprint(f'{1 / 2}')"}, "0.5"),
        ({"main.py": "from six.moves import xrange\nxrange(1)\n" + HALF}, "0.5"),
        ({"main.py": "def unused():\n    xrange(1)\n" + HALF}, "0.5"),
        ({"main.py": "def unused():\n    import a, cPickle\n" + HALF, "a.py": OLD}, "0.5"),
        ({"main.py": "def main():\n    import a\nmain()\n" + HALF, "a.py": OLD}, "0"),
        ({"main.py": "import a\n" + HALF, "a.py": "if __name__ == '__main__':\n    xrange(1)"}, "0.5"),
        ({"main.py": "x = 1 if True else unicode(1)\n" + HALF}, "0.5"),
        ({"main.py": "import commands, Queue\n" + HALF, "commands.py": "", "Queue.py": ""}, "0.5"),
        ({"main.py": "from a import *\nxrange(1)\n" + HALF, "a.py": "xrange = range"}, "0.5"),
        ({"main.py": "import a\na.A().iteritems()\n" + HALF, "a.py": "class A:\n  def iteritems(self): pass"}, "0.5"),
        ({"main.py": "import a\n" + OLD, "a.py": "print(f'{1 / 2}')"}, "0.5"),
    ],
)
def test_one_module_decides_for_all(tmp_path, files, half):
    write(tmp_path / "tools", {"main.py": HALF} | files)
    assert printed(tmp_path / "tools", *HEADRACE_RUN, "main.py") == [half]


@pytest.mark.parametrize(
    ("start", "sign"),
    [
        ("xrange(1)", "xrange"),
        ("import cPickle", "cPickle"),
        ("from math import *; xrange(1)", "xrange"),
        ("from itertools import izip", "itertools.izip"),
        ("import sys; sys.maxint", "sys.maxint"),
        ("def f(): long(1)\nclass A:\n  def __init__(self): f()\nA()", "long"),
        ("{}.has_key(1)", "has_key"),
        ("#!/bin/python2", "python2"),
    ],
)
def test_a_name_decides_too_and_is_announced(tmp_path, start, sign):
    write(tmp_path, {"main.py": f"{start}\n{HALF}"})
    status, output, errors = launch(tmp_path, *HEADRACE_RUN, "main.py")
    assert (status, output) == (0, "0\n")
    assert errors.startswith(f"headrace: running as Python 2, since main.py:1 has {sign}")


def test_flags_override_it(tmp_path):
    write(tmp_path, {"plain.py": HALF, "named.py": "def f(): xrange(1)\n" + HALF, "old.py": OLD})
    assert printed(tmp_path, *HEADRACE_RUN, "--python2", "plain.py") == ["0"]
    assert printed(tmp_path, *HEADRACE_RUN, "--python3", "named.py") == ["0.5"]
    assert "SyntaxError" in launch(tmp_path, *HEADRACE_RUN, "--python3", "old.py")[2]
    assert "must be 2 or 3" in launch(tmp_path, *HEADRACE_RUN, "plain.py", HEADRACE_PYTHON="4")[2]


def test_a_module_that_could_not_be_foreseen_is_an_error_with_the_remedy(tmp_path):
    write(tmp_path, {"main.py": "__import__('a')", "a.py": OLD})
    errors = launch(tmp_path, *HEADRACE_RUN, "main.py")[2]
    assert 'a.py", line 2' in errors and "try `headrace run --python2`" in errors


def test_modules_children_workers_and_shell_scripts(tmp_path):
    main = """
        import multiprocessing, os
        def half(n):
            return n / 2
        if __name__ == "__main__":
            print multiprocessing.get_context("spawn").Pool(1).map(half, [1])
            os.sys.stdout.flush()
            os.system("python plain.py; python new.py")
    """
    files = {"p/__init__.py": "", "p/main.py": main, "plain.py": HALF, "new.py": "print(f'{1 / 2}')"}
    write(tmp_path, files | {"job.sh": "python plain.py; python2 plain.py; python2 p/main.py"})
    assert printed(tmp_path, *HEADRACE_RUN, "-m", "p.main") == ["[0]", "0", "0.5"]
    assert printed(tmp_path, *HEADRACE_RUN, "job.sh") == ["0.5", "0", "[0]", "0", "0.5"]


@pytest.mark.parametrize(
    ("rest", "half"),
    [
        ("python -u ./old.py", "0"),
        ('python "$PWD"/old.py', "0"),
        ("python2 old.py", "0.5"),
        ("# python old.py", "0.5"),
        ("python old.py; python new.py", "0.5"),
    ],
)
def test_the_files_of_a_shell_script_are_judged_together(tmp_path, rest, half):
    files = {"plain.py": HALF, "old.py": "print 'old'", "new.py": "print(f'new')"}
    write(tmp_path, files | {"job.sh": f"python plain.py\n{rest}\n"})
    assert launch(tmp_path, *HEADRACE_RUN, "job.sh")[1].splitlines()[0] == half


def test_only_an_arrays_slice_may_end_at_a_float(tmp_path):
    source = """
        import numpy as np
        class Labelled:
            def __getitem__(self, key):
                return key.stop
        a, labelled, two = np.arange(6).reshape(2, 3), Labelled(), np.round(2.2)
        a[:, two:] = 0
        print a[:two - 1, :two + 1].tolist(), labelled[:two], len(np.random.choice(5, size=two))
    """
    write(tmp_path, {"main.py": source})
    assert printed(tmp_path, *HEADRACE_RUN, "main.py") == ["[[0, 1, 0]] 2.0 2"]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("print 'a', 1 / 0", "ZeroDivisionError"),
        ("exec 'x = 1'", "exec cannot set the local variable x"),
        ("__import__('hmac').new('key')", "TypeError"),
        ("print (1", "SyntaxError"),
    ],
)
def test_an_error_is_at_the_users_line(tmp_path, line, error):
    write(tmp_path, {"main.py": f'print """two\nlines""", \\\n  0777\ndef f((a,\n b)):\n    {line}\nf([1, 2])\n'})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "main.py")
    assert status == 1 and error in errors.splitlines()[-1] and "legacy" not in errors
    assert error == "SyntaxError" or f'main.py", line 6, in f\n    {line}\n' in errors
    assert "line 1\n" not in errors


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_files_as_people_save_them(tmp_path, start, end):
    lines = ["# 注释", "if 1:  ", "", "\x0c", "  print '''é", "''', 1 / 2", "  "]
    write(tmp_path, {"我的 脚本.py": start + end.join(map(str.encode, lines))})
    assert printed(tmp_path, *HEADRACE_RUN, "我的 脚本.py") == ["é", "0"]


def test_python_3_loads_none_of_it(tmp_path):
    write(
        tmp_path,
        {"main.py": "import a, sys\nprint([x for x in sys.modules if 'python2' in x or 'fissix' in x])", "a.py": ""},
    )
    assert printed(tmp_path, *HEADRACE_RUN, "main.py") == ["[]"]


def test_check_reads_python_2_and_names_the_aids(tmp_path):
    script = """
        import cPickle, numpy as np, scipy.misc
        from sklearn import cross_validation
        import paddle.fluid as fluid
        print np.float(1), np.zeros(1).tostring(), fluid.layers.nothing
    """
    job = "# ./build/tools/caffe time\n$TOOLS/convert_imageset --shuffle a b\npython2 main.py\n"
    write(tmp_path, {"main.py": script, "job.sh": job, "new.py": HALF})
    status, output, _ = launch(tmp_path, *HEADRACE, "check", ".")
    assert status == 1 and output.splitlines() == [
        "note: job.sh:2: needs Caffe's programs at their paths: `headrace caffe link` writes them",
        "note: job.sh:3: needs the `python2` that `headrace run` gives a shell script",
        "note: main.py:5: needs translation from Python 2, since it has the syntax of Python 2",
        "note: main.py:2: needs renamed modules: cPickle",
        "note: main.py:2: needs removed names: scipy.misc, sklearn.cross_validation, numpy.float",
        "note: main.py:5: needs old calls: tostring()",
        "main.py:5: paddle.fluid.layers.nothing is not provided by headrace",
        "1 problem in 3 files",
    ]
    assert launch(tmp_path, *HEADRACE, "check", "job.sh")[0] == 0
