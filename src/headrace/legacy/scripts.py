"""Running a script or a module as `__main__`, so that it cannot tell that `python` did not start it."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from types import CodeType, ModuleType, TracebackType

from headrace.distributed.exits import note_exit_status
from headrace.errors import ProgramError
from headrace.legacy import hints, versions
from headrace.legacy.compiling import compile_script
from headrace.legacy.importing import RewritingLoader

_HIDDEN_MODULES = ("headrace.legacy.", "importlib._bootstrap", "runpy")


def run_path(path: str, arguments: Sequence[str]) -> None:
    """Act as `python PATH ARGUMENTS`: run a file, or the `__main__.py` in a folder or a zip archive."""
    sys.argv[:] = [path, *arguments]
    _drop_launchers_folder()
    absolute_path = os.path.join(os.getcwd(), path) if not os.path.isabs(path) else path
    if pkgutil.get_importer(absolute_path) is None:
        run_file(absolute_path)
    else:
        sys.path.insert(0, absolute_path)
        _run_as_main(lambda main: _run_module("__main__", alter_argv=False))


def run_module(name: str, arguments: Sequence[str]) -> None:
    """Act as `python -m NAME ARGUMENTS`."""
    sys.argv[:] = ["-m", *arguments]
    _drop_launchers_folder()
    _add_programs_folder(os.getcwd())
    versions.decide_for_module(name)
    _run_as_main(lambda main: _run_module(name, alter_argv=True))


def run_file(path: str) -> None:
    """Run the source file at an absolute path. The caller has set `sys.argv`."""
    loader = RewritingLoader("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"headrace: cannot open {sys.argv[0]!r}: {error.strerror}", file=sys.stderr)
        raise SystemExit(2) from None

    def execute(main: ModuleType) -> None:
        vars(main).update(__loader__=loader, __file__=path, __cached__=None)
        if path.endswith(".ipynb"):
            _run_notebook(source, path, main)
        else:
            exec(compile_script(source, path), vars(main))

    _add_programs_folder(os.path.dirname(os.path.realpath(path)))
    _run_as_main(execute)


def _run_notebook(content: bytes, path: str, main: ModuleType) -> None:
    from headrace.legacy import notebooks

    try:
        cells, is_python2 = notebooks.read_cells(content, path)
    except (ProgramError, ModuleNotFoundError) as error:
        raise SystemExit(f"headrace: {error}") from None
    notebooks.run_cells(cells, is_python2, main)


def _run_module(name: str, *, alter_argv: bool) -> None:
    # This is what `python -m` calls. The public `run_module` takes `__main__` away again before exit handlers run.
    runpy._run_module_as_main(name, alter_argv)  # type: ignore[attr-defined]


def _python_adds_a_folder() -> bool:
    return not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))


def _drop_launchers_folder() -> None:
    if _python_adds_a_folder():
        del sys.path[0]


def _add_programs_folder(folder: str) -> None:
    if _python_adds_a_folder():
        sys.path.insert(0, folder)


def _run_as_main(execute: Callable[[ModuleType], None]) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    try:
        execute(main)
    except SystemExit as request:
        note_exit_status(request.code)
        raise
    except BaseException as error:
        # The interpreter still gets the error, so that it chooses the exit status, or dies of SIGINT, as ever.
        _report_next_error_with(_without_our_frames(error))
        raise


def _report_next_error_with(traceback: TracebackType | None) -> None:
    scripts_hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, full_traceback: TracebackType | None) -> None:
        sys.excepthook = scripts_hook
        sys.last_traceback = traceback
        scripts_hook(kind, error.with_traceback(traceback), traceback)
        if hint := hints.python2_hint(error, traceback):
            print(hint, file=sys.stderr)

    sys.excepthook = report


def _is_ours(code: CodeType) -> bool:
    """Some of it runs in the user's namespace."""
    return code.co_filename.startswith(os.path.dirname(__file__))


def _without_our_frames(error: BaseException) -> TracebackType | None:
    """A ProgramError says all that a user needs, so the way to it through headrace would only bury it."""
    is_explained = isinstance(error, ProgramError) and not sys.flags.dev_mode
    hidden = (*_HIDDEN_MODULES, "headrace.", "contextlib") if is_explained else _HIDDEN_MODULES
    kept, traceback = [], error.__traceback__
    while traceback is not None:
        frame = traceback.tb_frame
        if not str(frame.f_globals.get("__name__")).startswith(hidden) and not _is_ours(frame.f_code):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
