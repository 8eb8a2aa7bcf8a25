"""How every command is declared, and how it ends."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace.cli.flags import add_json, use_quiet
from headrace.cli.parsing import AddParser, Parser
from headrace.errors import Origin, PeerError, ProgramError, working_for

Command = Callable[[argparse.Namespace], None]

EXPECTED_ERRORS = ProgramError, PeerError, ImportError, OSError
"""Those whose message is enough. Any other is a fault of ours, and keeps its traceback."""


def new_parser(
    add_parser: AddParser, name: str, summary: str, *examples: str, description: str = "", usage: str | None = None
) -> Parser:
    description = description or f"{summary[0].upper()}{summary[1:]}."
    return add_parser(name, help=summary, description=description, examples=examples, usage=usage)


def new_command(
    add_parser: AddParser, name: str, command: Command, summary: str, *examples: str, **texts: str
) -> Parser:
    """One with results of its own, which `run`, `launch` and `caffe` do not have."""

    def reported(options: argparse.Namespace) -> None:
        with _speaking_as(f"headrace {name}"), ending_plainly():
            use_quiet(options)
            command(options)
            sys.stdout.flush()

    parser = new_parser(add_parser, name, summary, *examples, **texts)
    add_json(parser)
    parser.set_defaults(command=reported)
    return parser


@contextmanager
def working(doing: str) -> Iterator[None]:
    """A line on the terminal if it takes long."""
    from headrace.execution.progress import progress  # which imports NumPy

    with progress(lambda: doing):
        yield


@contextmanager
def ending_plainly(signed: bool = False) -> Iterator[None]:
    """With a message or a status, and no traceback. `signed` tells the message from those of the user's program."""
    try:
        yield
    except BrokenPipeError:  # as under `head`
        sys.stdout = None
        sys.exit(141)
    except EXPECTED_ERRORS as error:
        sys.exit("headrace: " * (signed and not re.match(r"headrace( \w+)?: ", str(error))) + str(error))
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _speaking_as(command: str) -> Iterator[None]:
    """There is no line of the user's for an error or a warning to point at."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115  # a daemon may be started with none
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    token, usual_format = working_for.set(Origin(command)), warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        yield
    finally:
        warnings.formatwarning = usual_format
        working_for.reset(token)
