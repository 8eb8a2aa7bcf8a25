"""Reading an inference model into a scope of its own."""

from collections.abc import Container, Mapping
from io import BytesIO
from pathlib import Path

from headrace.errors import user_line
from headrace.fluid.framework import Program
from headrace.fluid.io.tables import tables_folder, without_saved_tables
from headrace.fluid.io.variables import get_program_persistable_vars, store
from headrace.fluid.scope import Scope
from headrace.inference import Trained
from headrace.program import folders, wire
from headrace.program.desc import ProgramDesc, VarDesc
from headrace.program.tensors import read_tensors
from headrace.tables.table import Table


def read_files(path: Path, combined: Path | None, held: Mapping[str, Table] | None = None) -> Trained:
    """From the program's file, and the parameters' unless each has its own beside the program's.

    It shares the growing tables that are `held` already, and reads nothing into them before `refresh_tables`.
    """
    desc, scope = _unchecked(folders.read_program(path)), Scope()
    variables, folder = saved_variables(desc), tables_folder(path.parent, combined)
    shared = {name: table for name, table in (held or {}).items() if name in variables}
    for name, table in shared.items():
        scope.declare(name).hold_table(table, name)

    def load_tables(but: Container[str] = ()) -> dict[str, VarDesc]:
        others, load = without_saved_tables(
            folder, {name: x for name, x in variables.items() if name not in but}, scope
        )
        load()
        return others

    def refresh_tables() -> None:
        load_tables()

    trained = Trained(desc, scope, str(path), refresh_tables=refresh_tables)
    if tensors := load_tables(but=shared):
        store(folders.read_variables(path.parent, tensors, combined), scope)
    return trained


def read_buffers(program: bytes, params: bytes) -> Trained:
    source = f"the model given at {user_line()}"
    trained = Trained(_unchecked(wire.parse_program(program, source)), scope := Scope(), source)
    saved = saved_variables(trained.program)
    for var in saved.values():
        if var.is_growing_table:
            raise user_line().error(f"the growing table {var.name} can be loaded only from a folder")
    store(dict(zip(saved, read_tensors(BytesIO(params), source, list(saved.values())))), scope)
    return trained


def _unchecked(desc: ProgramDesc) -> ProgramDesc:
    """In Fluid, only an Executor holds what is fed to its declaration."""
    for var in desc.blocks[0].vars.values():
        var.need_check_feed = False
    return desc


def saved_variables(desc: ProgramDesc) -> dict[str, VarDesc]:
    """In the order of a combined file."""
    saved = {var.name: var._desc for var in get_program_persistable_vars(Program._construct_from_desc(desc))}
    return {name: saved[name] for name in sorted(saved)}
