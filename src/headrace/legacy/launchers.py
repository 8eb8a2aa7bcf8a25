"""Small shell programs under the names that old scripts call: `python`, `python2`, `caffe` and Caffe's tools."""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from shlex import quote

import platformdirs

from headrace.errors import ProgramError
from headrace.files import atomic_write
from headrace.legacy import children

HEADER = b"#!/bin/sh\n# Written by headrace, which may write it again.\n"

CAFFE_PROGRAMS = {
    "tools": (
        "caffe",
        "compute_image_mean",
        "convert_imageset",
        "device_query",
        "extract_features",
        "finetune_net",
        "net_speed_benchmark",
        "test_net",
        "train_net",
        "upgrade_net_proto_binary",
        "upgrade_net_proto_text",
        "upgrade_solver_proto_text",
    ),
    "examples/cifar10": ("convert_cifar_data",),
    "examples/cpp_classification": ("classification",),
    "examples/mnist": ("convert_mnist_data",),
    "examples/siamese": ("convert_mnist_siamese_data",),
}
"""By their folder under `build`. Each but `caffe` is a tool of `headrace caffe`."""

_OLD_PYTHON_3 = [f"python3.{minor}" for minor in range(5, 10)]  # in which headrace cannot be installed
_PYTHONS = {
    "": ["python"],
    "export HEADRACE_PYTHON=2": ["python2", "python2.7"],
    "unset HEADRACE_PYTHON": ["python3", f"python3.{sys.version_info.minor}", *_OLD_PYTHON_3],
}


def caffe_launchers(*places: str) -> dict[str, bytes]:
    """The text of each program in those folders of a build, under both of its names."""
    # Without -P, a `random.py` in the working folder would be taken for the standard library's.
    command = ["-P"] * (sys.version_info >= (3, 11)) + ["-m", "headrace", "caffe"]
    return {
        name + ending: _launcher([], command + [name] * (name != "caffe"))
        for place in places
        for name in CAFFE_PROGRAMS[place]
        for ending in ("", ".bin")
    }


def _python_launchers() -> dict[str, bytes]:
    aids = ["export HEADRACE_LEGACY=all", _on_python_path(children.STARTUP_FOLDER, is_first=True)]
    return {
        name + ending: _launcher([*aids, setting], [])
        for setting, names in _PYTHONS.items()
        for name in names
        for ending in ("", "\r")  # the second is what `#!/usr/bin/env python` asks for in a file with CRLF
    }


def _launcher(settings: list[str], arguments: list[str]) -> bytes:
    source = Path(__file__).absolute().parents[2]
    if source.name not in ("site-packages", "dist-packages"):  # then it may have been found through PYTHONPATH
        settings = [*settings, _on_python_path(str(source), is_first=False)]
    command = " ".join(map(quote, [sys.executable, *arguments]))
    return HEADER + os.fsencode("".join(f"{line}\n" for line in [*settings, f'exec {command} "$@"'] if line))


def _on_python_path(folder: str, *, is_first: bool) -> str:
    """A line of shell that adds the folder unless it is there, and no empty entry, which means the working folder."""
    entry = quote(folder)
    if is_first:
        present, value = f":{entry}:*", f'{entry}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    else:
        present, value = f"*:{entry}:*", f'"${{PYTHONPATH:+$PYTHONPATH:}}"{entry}'
    return f'case ":${{PYTHONPATH-}}:" in {present}) ;; *) PYTHONPATH={value}; export PYTHONPATH ;; esac'


def put_on_path() -> None:
    """The folder is named for what it holds and is never removed, since a job's children may outlive it."""
    launchers = _python_launchers() | caffe_launchers(*CAFFE_PROGRAMS)
    name = hashlib.sha256(repr(launchers).encode()).hexdigest()[:16]
    reasons = []
    for home in _homes():
        try:
            _fill(home / name, launchers)
        except OSError as error:
            reasons.append(f"    {home}: {error.strerror or error}")
        else:
            children.put_first_on_path(str(home / name))
            return
    hint = "hint: set HEADRACE_CACHE_DIR to a folder of your own"
    raise ProgramError("\n".join(["found no folder for the `python` and `caffe` of a shell script", *reasons, hint]))


def _homes() -> Iterator[Path]:
    yield Path(os.environ.get("HEADRACE_CACHE_DIR") or platformdirs.user_cache_dir("headrace"), "launchers").absolute()
    with suppress(FileNotFoundError):  # there may be no temporary folder either
        yield Path(tempfile.gettempdir(), f"headrace-launchers-{os.geteuid()}")


def _fill(folder: Path, launchers: Mapping[str, bytes]) -> None:
    """Jobs that start at once write the same bytes, so they need no lock."""
    if os.pathsep in str(folder):
        raise OSError(f"PATH cannot hold a name with {os.pathsep!r} in it")
    folder.parents[1].mkdir(0o700, parents=True, exist_ok=True)
    for each in (folder.parent, folder):
        each.mkdir(0o700, exist_ok=True)
        status = each.lstat()
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise OSError("another user could write to it")
    for name, text in launchers.items():
        path = folder / name
        if not (os.access(path, os.X_OK) and path.read_bytes() == text):
            with atomic_write(path, 0o700) as file:
                file.write(text)
    if not os.access(folder / "python", os.X_OK):
        raise OSError("programs may not run from its file system")
