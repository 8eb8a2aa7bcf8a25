"""The programs that layers add to."""

from collections.abc import Iterator
from contextlib import contextmanager

from headrace.fluid.framework.program import Program
from headrace.fluid.framework.variable import Variable

_main = Program()
_startup = Program()


def default_main_program() -> Program:
    """The program that layers append their operators to."""
    return _main


def default_startup_program() -> Program:
    """The program that gives parameters their first values."""
    return _startup


def switch_main_program(program: Program) -> Program:
    """Make `program` the default main program, and return the one that it replaces."""
    global _main
    previous, _main = _main, program
    return previous


def switch_startup_program(program: Program) -> Program:
    """Make `program` the default startup program, and return the one that it replaces."""
    global _startup
    previous, _startup = _startup, program
    return previous


def program_or_default(program: Program | None) -> Program:
    """`program`, checked to be one, or the default main program."""
    if program is None:
        return _main
    if not isinstance(program, Program):
        if isinstance(source := getattr(program, "_program", None), Program):  # a CompiledProgram
            return source
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    return program


def _get_var(name: str, program: Program | None = None) -> Variable:
    """The variable of that name in the first block of `program`."""
    return program_or_default(program).global_block().var(name)


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Build into these programs in this block. With no startup program, the present one stays."""
    startup_program = _startup if startup_program is None else startup_program
    for program in (main_program, startup_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes Programs, got {type(program).__name__}")
    main, startup = switch_main_program(main_program), switch_startup_program(startup_program)
    try:
        yield
    finally:
        switch_main_program(main)
        switch_startup_program(startup)
