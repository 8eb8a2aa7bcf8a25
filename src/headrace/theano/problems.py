"""Errors of the kinds that Theano's users catch, which name the user's line."""

from headrace.errors import ProgramError, user_line


class MissingInputError(ProgramError):
    """A function needs a variable that is not among its inputs."""


class UnusedInputError(ProgramError):
    """A function has an input that it does not need."""


class DisconnectedInputError(ProgramError):
    """A cost does not depend on a variable."""


class NullTypeGradError(TypeError):
    """A gradient would have to pass through an operation that has none."""


class NotScalarConstantError(ProgramError):
    """Only the data can tell a variable's value."""


class BadIndex(ProgramError, IndexError):
    """An index is outside its axis, or does not fit its tensor."""


def problem(kind: type[Exception], message: str, hint: str = "") -> Exception:
    return kind(str(user_line().error(message, hint)))
