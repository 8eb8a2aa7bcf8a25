"""Running a shell script, in which `python` has our aids and `caffe` is ours."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import NoReturn

from headrace.errors import ProgramError

_BOURNE_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}
_SHELLS = {*_BOURNE_SHELLS, "csh", "tcsh", "fish"}
_MOST_BYTES_SEARCHED = 2**20
_BOM, _UTF16_BOMS = b"\xef\xbb\xbf", (b"\xff\xfe", b"\xfe\xff")

# The shell cleans the text itself. A copy would change `$0`, a pipe would take standard input, and text in an
# argument has a size limit and is found by the script's own `pkill -f train.py`.
_RUN_CLEANED = b"""eval "$(LC_ALL=C command -p sed -e '1s/^%b//' -e 's/\r*$//' <"$0" || echo exit 126)" """ % _BOM
# BASH_SOURCE cannot be assigned, but bash takes it from the environment. This makes it the usual private array.
_OWN_BASH_SOURCE = b'[ -z "${BASH_VERSION-}" ] && unset BASH_SOURCE || declare -a +x BASH_SOURCE; '


def is_shell_script(path: str) -> bool:
    """By its shebang, or else by its name."""
    if not os.path.isfile(path):  # reading a pipe would use it up
        return False
    try:
        with open(path, "rb") as file:
            program = _program(_shebang(file.readline(1024)))
    except OSError:
        return False
    return program in _SHELLS or (path.lower().endswith((".sh", ".bash")) and not program.startswith("python"))


def run(path: str, arguments: Sequence[str]) -> NoReturn:
    """Become the shell, so that signals, standard input and the exit status are its own."""
    from headrace.legacy import launchers, versions  # which a Python script does not wait for

    try:
        command = _command(path)
        launchers.put_on_path()
        versions.decide_for_job(_python_files(path))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the shell would inherit that
            signal.signal(number, signal.SIG_DFL)
        os.execv(command[0], [*command, *arguments])
    except (ProgramError, OSError) as error:
        print(f"headrace: cannot run {path!r}: {error}", file=sys.stderr)
        raise SystemExit(126) from None


def _python_files(path: str) -> list[str]:
    """Those that it names, from the working folder or its own, but not in comments or beside a version of Python."""
    with open(path, "rb") as file:
        text = os.fsdecode(re.sub(rb"(?m)(^|\s)#.*|\bpython[23][^;&|\n]*", b"", file.read(_MOST_BYTES_SEARCHED)))
    words = re.findall(r"[\w./-]+", text)
    names = dict.fromkeys(word.lstrip("/") for word in words if word.endswith(".py"))  # as after "$HERE"
    places = ([os.path.join(folder, name) for folder in ("", os.path.dirname(path))] for name in names)
    return [found for each in places if (found := next(filter(os.path.isfile, each), None))]


def _shebang(first_line: bytes) -> list[str]:
    """The program and its options, with no comment, and no `-` that only ends them."""
    line = first_line.removeprefix(_BOM)
    if not line.startswith(b"#!") or b"\0" in line:
        return []
    words = takewhile(lambda word: not word.startswith("#"), map(os.fsdecode, line[2:].split()))
    return [word for word in words if word not in ("-", "--")]


def _program(shebang: Sequence[str]) -> str:
    """Its bare name, past `env` and what that takes."""
    names = (os.path.basename(word) for word in shebang if not word.startswith("-") and "=" not in word)
    return next((name for name in names if name not in ("env", "busybox")), "")


def _command(path: str) -> list[str]:
    from shutil import which

    with open(path, "rb") as file:
        text = file.read()
    if text.startswith(_UTF16_BOMS):
        raise ProgramError("it is in UTF-16, which no shell reads: save it as UTF-8")
    if b"\r" in text.strip() and b"\n" not in text:  # after a first comment, the shell would do nothing, and succeed
        raise ProgramError("its lines end in CR alone, which no shell reads: save it with LF")
    program, *options = shebang = _shebang(text.partition(b"\n")[0]) or ["bash" if which("bash") else "/bin/sh"]
    # The author's /usr/local/bin/bash may be /bin/bash here.
    if not (found := which(program) or which(os.path.basename(program))):
        raise ProgramError(f"its first line asks for {program}, which is not installed")
    # An archive after the script's last command is data, whatever its bytes.
    if not (text.startswith(_BOM) or b"\r\n" in text) or b"\0" in text:
        return [found, *options, path]
    if (shell := _program(shebang)) not in _BOURNE_SHELLS:
        raise ProgramError(f"it has CRLF line ends or a BOM, which {shell} cannot read: convert it with dos2unix")
    os.environ["BASH_SOURCE"] = path
    return [found, *options, "-c", os.fsdecode(_OWN_BASH_SOURCE + _RUN_CLEANED), path]
