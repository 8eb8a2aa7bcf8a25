"""`headrace run` is compared with `python` itself."""

import shutil
import signal
import sys
import sysconfig
import zipapp

import pytest
from legacy.launching import HEADRACE, HEADRACE_RUN, PYTHON, launch, printed, write

import headrace

SELF_PORTRAIT = '''
    """A docstring."""
    from __future__ import division
    import atexit, pickle, sys, threading

    class Point:
        pass

    def report(when):
        main = sys.modules["__main__"]
        print(when, vars(main) is globals(), type(pickle.loads(pickle.dumps(Point()))) is Point)

    print(sys.argv, sys.path, __name__, __file__, __doc__, __package__, __spec__ and __spec__.name)
    print(sorted(set(globals()) - {"__headrace__"}), type(__builtins__))
    atexit.register(report, "at exit")
    threading.Thread(target=lambda: (threading.main_thread().join(), report("in a thread"))).start()

    class Last:
        def __del__(self):
            print("%d" % int(self.count))

    last = Last()
    last.count = 3
'''
ARGUMENTS = ["--help", "-m", "x", "--", "--version", "", "run"]
# The second way to start a script is the one that child processes take.
LAUNCHERS = {"run": HEADRACE_RUN, "child": [*HEADRACE_RUN, "exec_python.py"]}


@pytest.fixture(params=LAUNCHERS)
def launcher(request, tmp_path):
    write(tmp_path, {"exec_python.py": "import os, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"})
    return LAUNCHERS[request.param]


@pytest.mark.parametrize(
    "program",
    [["./训练 1/train.py"], ["link.py"], ["-m", "tools.train"], ["-mtools"], ["tools"], ["tools.pyz"]],
    ids=["file", "link", "module", "package", "folder", "archive"],
)
def test_program_sees_what_python_shows_it(tmp_path, launcher, program):
    write(tmp_path, dict.fromkeys(["训练 1/train.py", "tools/train.py", "tools/__main__.py"], SELF_PORTRAIT))
    (tmp_path / "link.py").symlink_to("tools/train.py")
    zipapp.create_archive(tmp_path / "tools")
    expected = printed(tmp_path, *PYTHON, *program, *ARGUMENTS)
    assert printed(tmp_path, *launcher, *program, *ARGUMENTS) == expected


def test_installed_command(tmp_path):
    write(tmp_path, {"sub/train.py": SELF_PORTRAIT})
    command = shutil.which("headrace", path=sysconfig.get_path("scripts"))
    expected = printed(tmp_path, *PYTHON, "sub/train.py", "--", "-h")
    assert printed(tmp_path, command, "run", "sub/train.py", "--", "-h") == expected


@pytest.mark.skipif(sys.version_info < (3, 11), reason="PYTHONSAFEPATH is new in Python 3.11")
def test_safe_path_adds_no_folder(tmp_path, launcher):
    write(tmp_path, {"train.py": "import sys; print(sys.path)"})
    expected = printed(tmp_path, *PYTHON, "train.py", PYTHONSAFEPATH="1")
    assert printed(tmp_path, *launcher, "train.py", PYTHONSAFEPATH="1") == expected


ENDINGS = {
    "status": ("raise SystemExit(7)", 7),
    "message": ("import sys; sys.exit('no data')", 1),
    "error": ("def step(text):\n    return 1 + float(text)\nstep('x')", 1),
    "bad format": ("names = ['%d']\nprint(names[0] % names)", 1),
    "syntax": ("x = (", 1),
    "syntax in an import": ("import broken", 1),
    "missing import": ("import absent", 1),
    "hook": ("import sys, traceback\nsys.excepthook = lambda *error: traceback.print_tb(error[2])\n1 / 0", 1),
    "interrupt": ("import atexit\natexit.register(print, 'bye')\nraise KeyboardInterrupt", -signal.SIGINT),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_program_ends_as_under_python(tmp_path, launcher, ending):
    source, status = ENDINGS[ending]
    write(tmp_path, {"train.py": source + "\n", "broken.py": "def f(:\n"})
    result = launch(tmp_path, *launcher, "train.py")
    assert result == launch(tmp_path, *PYTHON, "train.py")
    assert result[0] == status


@pytest.mark.parametrize(
    "source",
    [
        "# coding: gbk\r\nprint(ascii('损失%d' % int('1')))\r\n".encode("gbk"),
        "print(ascii('损失1'))".encode("utf-8-sig"),
    ],
    ids=["coding line and CRLF", "BOM"],
)
def test_source_encodings(tmp_path, source):
    write(tmp_path, {"train.py": source})
    assert printed(tmp_path, *HEADRACE_RUN, "train.py") == [ascii("损失1")]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "absent.py"], 2, "cannot open 'absent.py': No such file"),
        (["run", "-m", "absent"], 1, "No module named absent"),
        (["run"], 2, "SCRIPT -m is required"),
        (["run", "--fast", "train.py"], 2, "unrecognized arguments: --fast"),
        ([], 2, "usage: headrace"),
    ],
)
def test_bad_command_lines(tmp_path, words, status, message):
    result = launch(tmp_path, *HEADRACE, *words)
    assert result[0] == status
    assert message in result[2]
    assert "Traceback" not in result[2]


def test_version_and_help(tmp_path):
    assert printed(tmp_path, *HEADRACE, "--version") == [f"headrace {headrace.__version__}"]
    for command in (HEADRACE, HEADRACE_RUN):
        assert "  headrace run train.py --epochs 5" in printed(tmp_path, *command, "--help")
