"""What happens around a compilation: the thread for LLVM, the progress on a terminal, and Ctrl-C."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from headrace.backends.llvm.background import Background

# LLVM waits for a line of input, so the compilation lasts for as long as the test wants.
SCRIPT = """
import sys, threading
from headrace import fluid
from headrace.backends.llvm import machine
from headrace.execution import progress

progress.PATIENCE_SECONDS, compile_object = float(sys.argv[1]), machine.compile_object
machine.compile_object = lambda *arguments: (sys.stdin.readline(), compile_object(*arguments))[1]
y = fluid.data("x", [1]) * 2
run = lambda: fluid.Executor().run(feed={"x": [4]}, fetch_list=[y])[0]
try:
    run()
except KeyboardInterrupt:
    print("interrupted")
print(run(), threading.active_count())
"""
SHOWN = rb"\x1b7\x1b\[K\x1b\[\?7l([^\x1b\n]*)\x1b\[\?7h\x1b8"


def start(tmp_path, patience, errors, term="xterm"):
    variables = {**os.environ, "HEADRACE_CACHE_DIR": str(tmp_path), "HEADRACE_THREADS": "2", "TERM": term}
    command = [sys.executable, "-c", SCRIPT, str(patience)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=variables)


def read(terminal, until=None):
    text = b""
    with suppress(OSError):  # the other end has closed
        while not (until and until in text) and (more := os.read(terminal, 4096)):
            text += more
    return text


@pytest.mark.parametrize("interrupts", [False, True])
def test_a_long_compilation_shows_progress_and_erases_it(tmp_path, interrupts):
    ours, theirs = pty.openpty()
    child = start(tmp_path, 0, theirs)
    os.close(theirs)
    text = read(ours, until=b"compiling, 0 of")
    if interrupts:
        child.send_signal(signal.SIGINT)
    output, _ = child.communicate(timeout=120)
    text += read(ours)
    os.close(ours)
    assert output == b"interrupted\n" * interrupts + b"[8.] 1\n"
    assert re.sub(SHOWN, b"", text) == b"" and re.findall(SHOWN, text)[-1] == b""


@pytest.mark.parametrize(
    ("patience", "opened", "term"), [(1000, pty.openpty, "xterm"), (0, os.pipe, "xterm"), (0, pty.openpty, "dumb")]
)
def test_nothing_is_shown_for_a_short_one_or_without_a_terminal(tmp_path, patience, opened, term):
    ours, theirs = opened()
    child = start(tmp_path, patience, theirs, term)
    os.close(theirs)
    assert (child.communicate(timeout=120)[0], read(ours)) == (b"[8.] 1\n", b"")
    os.close(ours)


@pytest.mark.parametrize("use_thread", [False, True])
def test_an_error_in_a_job_reaches_the_caller_and_leaves_nothing_behind(use_thread):
    done, before = [], (threading.active_count(), sys.getswitchinterval())
    with pytest.raises(ZeroDivisionError), Background(use_thread) as jobs:
        for number in (1, 0, 2):
            jobs.add(lambda number=number: done.append(1 / number))
    assert done == [1] and (threading.active_count(), sys.getswitchinterval()) == before
