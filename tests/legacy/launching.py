"""Writing small programs to a folder and running them in new interpreters."""

import os
import subprocess
import sys
import textwrap

PYTHON = [sys.executable]
HEADRACE = [sys.executable, "-m", "headrace"]
HEADRACE_RUN = [*HEADRACE, "run"]
WHILE_NUMPY_HAS_TOSTRING = {"PYTHONWARNINGS": "ignore:tostring() is deprecated"}
"""Before 2.3 the method is NumPy's own, and warns as it did under the originals."""


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())


def launch(folder, *command, **variables):
    """The exit status, the output and the error output."""
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout, done.stderr


def printed(folder, *command, **variables):
    """The lines printed by a command that succeeds without a warning."""
    status, output, errors = launch(folder, *command, **variables)
    assert (status, errors) == (0, ""), errors
    return output.splitlines()


def run_script(folder, source, **variables):
    write(folder, {"script.py": source})
    return printed(folder, *HEADRACE_RUN, "script.py", **variables)
