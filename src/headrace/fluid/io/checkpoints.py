"""Checkpoints: PREFIX.pdparams and PREFIX.pdopt are pickled dicts of arrays, and PREFIX.pdmodel is the program.

Any growing tables are in the folder PREFIX.tables.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from headrace.errors import Origin, user_line
from headrace.files import files_below, is_draft, path_text
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, Variable
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.io.inference import MODEL_FILE
from headrace.fluid.io.tables import TABLES, columns_in, tables_folder, without_saved_tables, without_unsaved_state
from headrace.fluid.io.variables import (
    PathName,
    Predicate,
    as_path,
    descriptions,
    get_program_persistable_vars,
    is_belong_to_optimizer,
    is_parameter,
    note_records,
    present_value,
    store,
    write_with_tables,
)
from headrace.fluid.lod_tensor import native_array
from headrace.fluid.scope import global_scope
from headrace.notices import warn
from headrace.program import folders
from headrace.program.desc import VarDesc
from headrace.program.tensors import TensorRecord, misfit
from headrace.runtime.scope import Array
from headrace.tables.manifest import MANIFEST

_PARAMETERS, _OPTIMIZER, _PROGRAM = ".pdparams", ".pdopt", ".pdmodel"
_CONTENTS = {_PARAMETERS: is_parameter, _OPTIMIZER: is_belong_to_optimizer}


def save(program: Program, model_path: PathName) -> None:
    """Write the parameters, the other persistable variables and the program, to `model_path` with three suffixes."""
    program, prefix = program_or_default(program), path_text(model_path)
    if not os.path.basename(prefix):
        raise user_line().error(f"model_path must end with the start of a file name, got {prefix!r}")
    contents: dict[Path, folders.Content] = {
        as_path(prefix + suffix): {name: present_value(name).array for name in _tensors(program, belongs)}
        for suffix, belongs in _CONTENTS.items()
    }
    contents[as_path(prefix + _PROGRAM)] = program._desc
    write_with_tables(contents, as_path(prefix + TABLES), _tables(program).values())


def load(
    program: Program,
    model_path: PathName,
    executor: Executor | None = None,
    var_list: Iterable[Variable] | None = None,
) -> None:
    """Set the program's variables from a checkpoint, from a folder of their files, or from one file of `var_list`.

    Unlike Fluid, it needs neither `executor` nor a startup run, and it refuses a parameter of the wrong shape or dtype,
    which could only fail later. The pickles may hold nothing but arrays and plain containers, so they run no code.
    """
    program, path = program_or_default(program), as_path(model_path)
    declared = {var.name: var for var in program.list_vars()}
    if _part(model_path, _PARAMETERS).exists():
        plain, load_tables = without_saved_tables(_part(model_path, TABLES), _tables(program), global_scope())
        chosen = {name: declared[name]._desc for belongs in _CONTENTS.values() for name in _tensors(program, belongs)}
        records = without_unsaved_state(partial(_read_pickles, model_path, declared), chosen | plain, global_scope())
    elif path.is_dir():
        held = [*_names_in(path), *columns_in(path)]
        if unused := [name for name in held if name not in declared]:
            warn(f"the program has no variables for these files in {path}: {unused}")
        chosen = descriptions(program, [declared[name] for name in held if name in declared], None)
        chosen, load_tables = without_saved_tables(path, chosen, global_scope())
        records = folders.read_variables(path, chosen, None)
    else:
        listed = {} if var_list is None else descriptions(None, var_list := list(var_list), None)
        plain, load_tables = without_saved_tables(tables_folder(Path(), path), listed, global_scope())
        records = _read_combined(model_path, var_list and [var for var in var_list if var.name in plain])
        if unknown := [name for name in listed if name not in declared]:
            raise user_line().error(f"var_list has {unknown}, which the program does not")
    note_records(records)
    store(records, global_scope(), declared.values())
    load_tables()


def load_program_state(model_path: PathName, var_list: Iterable[Variable] | None = None) -> dict[str, Array]:
    """The arrays, by name, in anything that `load` reads. No variable is set.

    Unlike Fluid, which returns an empty dict and so lets training start afresh, it raises if nothing is at the path.
    """
    path = as_path(model_path)
    if left := [*columns_in(_part(model_path, TABLES)), *columns_in(path)]:
        warn(f"the growing tables {left} are not among the arrays: load them with fluid.load")
    if (parameters := _part(model_path, _PARAMETERS)).exists():
        others = _part(model_path, _OPTIMIZER)
        return folders.read_state(parameters) | (folders.read_state(others) if others.exists() else {})
    if not path.is_dir():
        records = _read_combined(model_path, var_list)
    elif var_list is None:
        records = folders.read_variables(path, {name: VarDesc(name) for name in _names_in(path)}, None)
    else:
        records = folders.read_variables(path, descriptions(None, var_list, None), None)
    return {name: record.array.copy() for name, record in records.items()}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Set those persistable variables that `state_dict` has arrays for, and warn of the arrays that are left."""
    given = [var for var in get_program_persistable_vars(program_or_default(program)) if var.name in state_dict]
    records = {var.name: _fitted(var, state_dict, user_line()) for var in given}
    note_records(records)
    store(records, global_scope(), given)
    if unused := [name for name in state_dict if name not in records]:
        warn(f"these were not set, since the program has no such persistable variables: {unused}")


def _read_pickles(
    model_path: PathName, declared: Mapping[str, Variable], names: Collection[str]
) -> dict[str, TensorRecord]:
    records: dict[str, TensorRecord] = {}
    for suffix, belongs in _CONTENTS.items():
        if own := [name for name in names if belongs(declared[name])]:
            state = folders.read_state(file := _part(model_path, suffix))
            records |= {name: _fitted(declared[name], state, Origin(str(file))) for name in own}
    return records


def _tensors(program: Program, belongs: Predicate) -> list[str]:
    return [name for name, var in descriptions(program, None, belongs).items() if not var.is_growing_table]


def _tables(program: Program) -> dict[str, VarDesc]:
    return descriptions(program, None, lambda var: var._desc.is_growing_table)


def _part(model_path: PathName, suffix: str) -> Path:
    """One file of a checkpoint, given its prefix or any of its files."""
    given = path_text(model_path)
    stem, extension = os.path.splitext(given)
    return as_path((stem if extension in (_PARAMETERS, _OPTIMIZER, _PROGRAM) else given) + suffix)


def _fitted(var: Variable, state: Mapping[str, Any], source: Origin) -> TensorRecord:
    if var.name not in state:
        raise source.error(f"cannot load {var.name}: the file does not hold it")
    array = native_array(state[var.name], f"{var.name}, from {source},")
    # What is declared of any other variable is only a hint.
    if (is_parameter(var) or var.belong_to_optimizer) and (problem := misfit(var._desc, array.dtype, array.shape)):
        raise source.error(f"cannot load {var.name}: {problem}")
    return TensorRecord(array)


def _names_in(folder: Path) -> list[str]:
    files = [path for path in files_below(folder) if path.name != MODEL_FILE and not is_draft(path)]
    tables = {path.parent for path in files if path.name == MANIFEST}
    names = {path.relative_to(folder).as_posix() for path in files if path.parent not in tables}
    return sorted(names.difference(columns_in(folder) if tables else ()))


def _read_combined(model_path: PathName, var_list: Iterable[Variable] | None) -> dict[str, TensorRecord]:
    path = as_path(model_path)
    if not path.exists():
        raise Origin(str(path)).error(f"cannot load: neither this nor {_part(model_path, _PARAMETERS)} exists")
    if var_list is None:
        raise Origin(str(path)).error("cannot load: such a file does not name its variables", "list them in var_list")
    return folders.read_variables(Path(), descriptions(None, var_list, None), path)
