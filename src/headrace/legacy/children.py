"""Carrying the aids into child processes, through a `sitecustomize` module on their PYTHONPATH."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from headrace.legacy import scripts
from headrace.legacy.ownership import is_users_file

STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def export_startup_folder() -> None:
    inherited = os.environ.get("PYTHONPATH")
    _put_first("PYTHONPATH", STARTUP_FOLDER, inherited.split(os.pathsep) if inherited else [])


def put_this_python_on_path() -> None:
    """Make `python` in a shell command mean this interpreter, even if its environment was not activated."""
    folder = os.path.dirname(sys.executable)
    # A system folder that is on PATH keeps its place: moving /usr/bin forward would change other commands.
    if sys.prefix != sys.base_prefix or folder not in os.get_exec_path():
        put_first_on_path(folder)


def put_first_on_path(folder: str) -> None:
    _put_first("PATH", folder, os.get_exec_path())


def _put_first(variable: str, folder: str, entries: list[str]) -> None:
    os.environ[variable] = os.pathsep.join([folder, *(entry for entry in entries if entry != folder)])


def intercept_main_script() -> None:
    """Have a starting interpreter leave its script to us.

    Python imports no script, but it does ask the path hooks whether the script is an archive. If one says so,
    it runs the `__main__` module which that hook finds.
    """
    script = sys.argv[0]
    if script in ("-", "-c", "-m") or script.endswith(".pyc"):
        return
    if not os.path.isfile(script) or not is_users_file(script):
        return

    def claim(path: str) -> _MainScript:
        if os.path.abspath(path) != os.path.abspath(script):
            raise ImportError(path)
        sys.path_hooks.remove(claim)
        return _MainScript(path)

    sys.path_hooks.append(claim)


class _MainScript:
    """The finder and the loader of a `__main__` module that does nothing but call `run`."""

    def __init__(self, path: str) -> None:
        self._path = path

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile("__loader__.run()", __file__, "exec")

    def run(self) -> None:
        sys.path.remove(self._path)
        sys.path_importer_cache[self._path] = None
        scripts.run_file(self._path)
