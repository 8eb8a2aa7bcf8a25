"""Running a cluster's own command."""

import subprocess
from collections.abc import Sequence

from headrace.errors import ProgramError


def hand_over(command: Sequence[str], text: str) -> str:
    """Give it the text on its standard input, and return its output. Its warnings and errors go to the user."""
    try:
        done = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE)
    except FileNotFoundError:
        raise ProgramError(f"{command[0]} is not on PATH\nhint: --dry-run prints the job without it") from None
    if done.returncode:
        raise Rejected(f"{command[0]} did not take the job")
    return done.stdout.decode(errors="replace")


class Rejected(ProgramError):
    """The command ran, and has said why it failed."""
