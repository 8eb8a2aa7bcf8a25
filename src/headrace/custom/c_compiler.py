"""Compiling a user's C with the user's compiler, through the code cache."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from headrace.compiler.host import code_cache
from headrace.custom.c_prototypes import Prototype
from headrace.custom.c_sources import Source
from headrace.errors import user_line
from headrace.runtime.cache import digest

_PRELUDE = "#include <stdbool.h>\n#include <stdint.h>\n"


def load_function(source: Source, prototype: Prototype, version: str) -> Any:
    name, compiler = prototype.name, _compiler()
    flags = ["-O2", "-fPIC", "-iquote", str(source.folder), *_words("CFLAGS")]
    with tempfile.TemporaryDirectory(prefix="headrace-") as folder:
        file, library = Path(folder, f"{name}.c"), Path(folder, f"{name}.so")
        # The last line has the compiler confirm that the parameters were read rightly.
        text = f"{_PRELUDE}#line 1\n{source.marked}\n\n{prototype};\n"
        file.write_text(text, "utf-8", "surrogateescape")
        # Preprocessing takes in the headers, and the macros that tell what -march=native means here.
        expanded = _run(name, [*compiler, "-E", "-P", "-dD", str(file), *flags])
        identity = _run(name, [*compiler, "--version"])
        key = digest("C", expanded, version, identity, platform.machine(), *compiler, *flags)
        if (cached := code_cache().get(key)) is None:
            _run(name, [*compiler, "-shared", str(file), *flags, "-lm", "-o", str(library)])
            code_cache().put(key, library.read_bytes())
        else:
            library.write_bytes(cached)
        try:
            return ctypes.CDLL(str(library))[name]
        except OSError as error:
            reason = str(error).removeprefix(f"{library}: ")
            raise prototype.origin.error(f"cannot load {name}: {reason}", "name any libraries in CFLAGS") from None
        except AttributeError:
            raise prototype.origin.error(f"the compiled C has no symbol {name}", "it must not be static") from None


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise user_line().error(f"cannot read {variable}: {error}") from None


def _compiler() -> list[str]:
    command, *arguments = _words("CC") or ["cc"]
    if (path := shutil.which(command)) is None:
        raise user_line().error(f"from_c needs a C compiler, and {command} was not found", "install one, or set CC")
    return [path, *arguments]


def _run(name: str, command: list[str]) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="backslashreplace")
    except OSError as error:
        raise user_line().error(f"cannot run the C compiler {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise user_line().error(f"cannot compile {name}:\n{done.stderr.rstrip()}\nin the call")
    return done.stdout
