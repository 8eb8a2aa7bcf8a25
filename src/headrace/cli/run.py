"""`headrace run`: what `python` does with a script or a module, with the aids that old scripts need."""

import argparse
import os
from collections.abc import Callable

from headrace.cli.devices import add_device_options, choose_device
from headrace.distributed import settings
from headrace.distributed.job import managed_rank
from headrace.errors import ProgramError
from headrace.legacy import activation, children, scripts, shells, versions

_EXAMPLES = """\
Everything after SCRIPT or MODULE goes to the program.

examples:
  headrace run train.py --epochs 5
  headrace run train.sh
  headrace run --python2 classify.ipynb
  headrace run --profile train.py
  headrace run --device opencl train.py
  headrace run -m tools.evaluate --model output/best"""


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "run",
        help="run an old script, unchanged",
        usage="%(prog)s [-h] [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a Python program in which `import paddle` gives headrace and old NumPy habits work.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--profile", action="store_true", help="at exit, print where the time went and write headrace-trace.json"
    )
    version = parser.add_mutually_exclusive_group()
    for number in "23":
        about = f"run it as Python {number}, whatever it looks like"
        version.add_argument(f"--python{number}", action="store_const", const=number, dest="python", help=about)
    add_device_options(parser)
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument(
        "script", nargs="?", metavar="SCRIPT", help="a file of Python 2 or 3, a notebook or a shell script"
    )
    program.add_argument("-m", dest="module", metavar="MODULE", help="run a module, as `python -m` does")
    parser.set_defaults(command=_run)


def split_arguments(words: list[str]) -> tuple[list[str], list[str]]:
    """Cut a command line after the script or module. argparse would take `--` out of what follows."""
    if words[:1] == ["run"]:
        for end, word in enumerate(words[1:], start=2):
            is_value = len(words[end - 2]) > 2 and "--device".startswith(words[end - 2])
            if not (word.startswith("-") or is_value) or (word.startswith("-m") and word != "-m"):
                return words[:end], words[end:]
    return words, []


def _run(options: argparse.Namespace) -> None:
    _take_place_in_job()
    choose_device(options)
    if settings.checkpoint_dir() and not settings.attempt():
        settings.begin_attempt()
    if options.python:
        os.environ[versions.VARIABLE] = options.python
    activation.activate(old_habits=True)
    children.put_this_python_on_path()
    if options.script is not None and shells.is_shell_script(options.script):
        if options.profile:
            raise SystemExit("headrace: --profile takes a Python script, and not the shell script that starts it")
        shells.run(options.script, options.arguments)
    if options.profile:
        from headrace.cli.profiling import profile_until_exit  # which imports NumPy

        profile_until_exit()
    if options.module is not None:
        scripts.run_module(options.module, options.arguments)
    else:
        scripts.run_path(options.script, options.arguments)


def _take_place_in_job() -> None:
    """Under mpiexec or srun, set what a launcher would have."""
    try:
        rank, size = managed_rank() or (0, 1)
        if size > 1:
            from headrace.distributed.launching.managed import Managed

            managed = Managed(rank, size)
            managed.export_machine()
            managed.export_place()
    except ProgramError as error:
        raise SystemExit(f"headrace: {error}") from None
