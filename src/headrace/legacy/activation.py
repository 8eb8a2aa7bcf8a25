"""Switching the aids on, once for each process."""

import os
from functools import cache

from headrace.legacy import aliases, amending, children, importing, opencv, removed_names, restoring, scalars, versions

# Tells a child process which aids its parent had.
_VARIABLE = "HEADRACE_LEGACY"
_ALIASES_ONLY, _EVERYTHING = "aliases", "all"


def activate(*, old_habits: bool) -> None:
    """Switch on the aliases, and the old habits if asked, here and in child processes. Nothing is switched off."""
    _install_aliases()
    if old_habits:
        _install_old_habits()
        os.environ[_VARIABLE] = _EVERYTHING
    else:
        os.environ.setdefault(_VARIABLE, _ALIASES_ONLY)
    children.export_startup_folder()


def activate_in_running_program(old_habits: bool) -> None:
    """That is Python 3, whatever it imports."""
    activate(old_habits=old_habits)
    if old_habits:
        versions.stay_python3()


def activate_in_ipython(shell: object) -> None:
    from headrace.legacy import notebooks  # which no script should wait for

    activate_in_running_program(old_habits=True)
    notebooks.extend(shell)


def activate_in_child() -> None:
    """Take up the parent's aids while the interpreter is starting."""
    _install_aliases()
    if os.environ.get(_VARIABLE) == _EVERYTHING:
        _install_old_habits()
        children.intercept_main_script()


@cache
def _install_aliases() -> None:
    aliases.install()


@cache
def _install_old_habits() -> None:
    importing.rewrite_user_modules()
    amending.after_import("logging", scalars.extend_to_logging)
    amending.after_import("cv2", opencv.restore_caffe_importer)
    restoring.restore_on_import(removed_names.REMOVED_NAMES)
