"""`headrace check`: what headrace does not support in a script, a folder, a prototxt or a saved model."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

from headrace.errors import ProgramError
from headrace.files import as_path


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser(
        "check",
        help="list what is not supported, without running anything",
        description="List what headrace does not support, with file and line. The exit status is 1 if there is any.",
        epilog="examples:\n  headrace check train.py\n  headrace check project/ output/model",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a script, a notebook, a folder, a prototxt or a saved model"
    )
    parser.set_defaults(command=partial(_check, parser))


def _check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    try:
        paths = list(map(as_path, options.paths))
        for path in paths:
            if not path.exists():
                parser.error(f"{path} does not exist")
    except (ProgramError, ImportError, OSError) as error:
        parser.error(str(error))
    from headrace.cli.checking import reports  # which imports NumPy

    found = reports(paths)
    problems = [problem for each in found.values() for problem in each.problems]
    notes = [f"note: {note}" for each in found.values() for note in each.notes]
    summary = f"{_counted(len(problems), 'problem')} in {_counted(len(found), 'file')}"
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join([*notes, *problems, summary]).encode(encoding, "backslashreplace").decode(encoding))
    sys.exit(1 if problems else 0)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
