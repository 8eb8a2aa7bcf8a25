"""What commands share: their help, `--json`, their errors and exit statuses, and how they print."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import copy_context
from typing import Any

from headrace.errors import Origin, PeerError, ProgramError, working_for

Command = Callable[[argparse.Namespace], None]

_READING = {
    "encoding": "of text files that have no byte-order mark; by default the run's",
    "columns": "which columns of a table to read; by default the run's",
}


def new_command(
    add_parser: Callable[..., argparse.ArgumentParser],
    name: str,
    command: Command,
    summary: str,
    *examples: str,
    description: str = "",
    **more: Any,
) -> argparse.ArgumentParser:
    parser = add_parser(
        name,
        help=summary,
        description=description or f"{summary[0].upper()}{summary[1:]}.",
        epilog="\n  headrace ".join(["examples:", *examples]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        **more,
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each result")
    parser.set_defaults(command=lambda options: copy_context().run(_reported, name, command, options))
    return parser


def _reported(name: str, command: Command, options: argparse.Namespace) -> None:
    working_for.set(Origin(f"headrace {name}"))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `head`
        sys.stdout = None
        sys.exit(141)
    except (ProgramError, PeerError, ImportError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    for name, text in _READING.items():
        parser.add_argument(f"--{name}", help=text)


def reading_options(options: argparse.Namespace) -> dict[str, str]:
    return {name: value for name in _READING if (value := getattr(options, name)) is not None}


def print_json(results: Iterable[Mapping[str, Any]]) -> None:
    for result in results:
        print(json.dumps(result))


def report(
    options: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str], warnings: Sequence[str] = ()
) -> None:
    """Of a command that has one result."""
    for each in warnings:
        print(f"warning: {each}", file=sys.stderr)
    if options.json:
        print_json([{**result, "warnings": list(warnings)}])
    else:
        print(*lines, sep="\n")


def as_text(value: Any, joints: str = " /") -> str:
    """On one line, and with nothing that a terminal would obey."""
    if isinstance(value, list):
        return joints[0].join(as_text(each, joints[1:]) for each in value)
    if isinstance(value, float):
        return f"{value:.4f}".rstrip("0").rstrip(".")
    text = "-" if value is None else str(value)
    return "".join(each if each.isprintable() or each in "\xa0\u202f\u3000" else ascii(each)[1:-1] for each in text)


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [list(map(as_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
