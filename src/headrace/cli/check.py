"""`headrace check`: what headrace does not support in a script, a folder, a prototxt or a saved model."""

import argparse
import sys

from headrace.cli.commands import EXPECTED_ERRORS, new_command
from headrace.cli.parsing import AddParser, Parser
from headrace.cli.printing import print_json
from headrace.files import as_path


def add_command(add_parser: AddParser) -> None:
    parser: Parser = new_command(
        add_parser,
        "check",
        lambda options: _check(parser, options),
        "list what is not supported, without running anything",
        "check train.py",
        "check project/ output/model",
        description="List what headrace does not support, with file and line. The exit status is 1 if there is any.",
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a script, a notebook, a folder, a prototxt or a saved model"
    )


def _check(parser: Parser, options: argparse.Namespace) -> None:
    try:
        paths = list(map(as_path, options.paths))
        for path in paths:
            if not path.exists():
                parser.error(f"{path} does not exist")
    except EXPECTED_ERRORS as error:
        parser.error(str(error))
    from headrace.cli.checking import reports  # which imports NumPy

    found = reports(paths)
    problems = [problem for each in found.values() for problem in each.problems]
    notes = [f"note: {note}" for each in found.values() for note in each.notes]
    summary = f"{_counted(len(problems), 'problem')} in {_counted(len(found), 'file')}"
    if options.json:
        print_json({"file": str(path), "problems": x.problems, "notes": x.notes} for path, x in found.items())
    else:
        print(*notes, *problems, summary, sep="\n", flush=True)
    sys.exit(1 if problems else 0)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
