"""`headrace run`: what `python` does with a script or a module, with the aids that old scripts need."""

import argparse
import os
import re

from headrace.cli import flags
from headrace.cli.commands import ending_plainly, new_parser
from headrace.cli.parsing import AddParser, Parser
from headrace.distributed import settings
from headrace.distributed.job import managed_rank
from headrace.legacy import activation, children, scripts, shells, versions

_NOT_PROGRAMS = {
    ".prototxt": "a solver is for `headrace caffe train -solver FILE`, and a net for `headrace caffe test` or `time`",
    **dict.fromkeys((".caffemodel", ".onnx"), "a trained model is for `headrace serve`, or `headrace.load` in Python"),
}


def add_command(add_parser: AddParser) -> None:
    parser = new_parser(
        add_parser,
        "run",
        "run an old script, unchanged",
        "run train.py --epochs 5",
        "run train.sh",
        "run --python2 classify.ipynb",
        "run --profile train.py",
        "run --device opencl train.py",
        "run -m tools.evaluate --model output/best",
        usage="%(prog)s [-h] [OPTIONS] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a program in which `paddle`, `caffe` and `theano` are headrace, and old habits work.",
    )
    parser.add_argument(
        "--profile", action="store_true", help="at exit, print where the time went and write headrace-trace.json"
    )
    version = parser.add_mutually_exclusive_group()
    for number in "23":
        about = f"run it as Python {number}, whatever it looks like"
        version.add_argument(f"--python{number}", action="store_const", const=number, dest="python", help=about)
    flags.add_machine(parser)
    parser.add_program("a file of Python 2 or 3, a notebook or a shell script")
    parser.set_defaults(command=lambda options: _run(parser, options))


def _run(parser: Parser, options: argparse.Namespace) -> None:
    script = options.script or ""
    if re.fullmatch(r"python[\d.]*", script) and not os.path.exists(script):
        parser.error(f"`headrace run` takes the place of `{script}`, so leave that out")
    if advice := _NOT_PROGRAMS.get(os.path.splitext(script)[1]):
        raise SystemExit(f"headrace: {script} is not a program\nhint: {advice}")
    with ending_plainly(signed=True):
        _take_place_in_job()
        flags.use_settings(options)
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
    rank, size = managed_rank() or (0, 1)
    if size > 1:
        from headrace.distributed.launching.managed import Managed

        managed = Managed(rank, size)
        managed.export_machine()
        managed.export_place()
