"""Shared libraries, for which we borrow the user's linker."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from headrace.deploying.cpu.archives import Member
from headrace.errors import ProgramError

_HINT = "hint: set CC to a C compiler for the target, or leave out --shared"


def c_compiler() -> list[str]:
    text = os.environ.get("CC", "").strip() or "cc"
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ProgramError(f"cannot read CC, which is {text!r}: {error}") from None
    if shutil.which(words[0]) is None:
        raise ProgramError(f"--shared links with a C compiler, and there is no {words[0]!r}\n{_HINT}")
    return words


def shared_library(compiler: Sequence[str], file_name: str, members: Sequence[Member], triple: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        objects, library = [Path(folder, member.name) for member in members], Path(folder, file_name)
        for path, member in zip(objects, members):
            path.write_bytes(member.code)
        options = ["-shared", f"-Wl,-soname,{file_name}", "-Wl,--no-undefined", "-o", str(library)]
        done = subprocess.run(
            [*compiler, *options, *map(str, objects), "-lm"], capture_output=True, text=True, errors="replace"
        )
        if done.returncode or not library.exists():
            said = "".join(f"  {line}\n" for line in done.stderr.splitlines()[-5:])
            raise ProgramError(f"{shlex.join(compiler)} could not link a library for {triple}\n{said}{_HINT}")
        return library.read_bytes()
