"""Saving variables from the global scope, and loading them into it. No function here uses its `executor`."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import cast

import numpy as np

from headrace.checkpoints.loads import note_load
from headrace.errors import user_line
from headrace.files import PathName, as_path
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Block, Parameter, Program, Variable
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.io.tables import saving_tables, tables_folder, without_saved_tables, without_unsaved_state
from headrace.fluid.lod_tensor import LoDTensor
from headrace.fluid.scope import Scope, _fetch_var, global_scope
from headrace.notices import warn
from headrace.program import folders
from headrace.program.desc import NOT_DATA, VarDesc, VarType
from headrace.program.tensors import TensorRecord, read_tensors
from headrace.runtime.scope import Array

Predicate = Callable[[Variable], bool]


def is_parameter(var: Variable) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    """Whether `var` holds data that lasts from one run to the next."""
    return var.persistable and var.type not in NOT_DATA


def is_belong_to_optimizer(var: Variable) -> bool:
    """Whether `var` goes in a checkpoint's second file: all that is persistable, and not a parameter or an input."""
    return is_persistable(var) and not is_parameter(var) and not var.desc.need_check_feed()


def get_program_parameter(program: Program) -> list[Variable]:
    return list(filter(is_parameter, program.list_vars()))


def get_program_persistable_vars(program: Program) -> list[Variable]:
    return list(filter(is_persistable, program.list_vars()))


def get_parameter_value(para: Parameter, executor: Executor) -> Array:
    """A copy of what the global scope holds for a parameter."""
    if not is_parameter(para):
        raise TypeError(f"get_parameter_value takes a Parameter, got {type(para).__name__}")
    return np.asarray(_fetch_var(para.name))


def get_parameter_value_by_name(name: str, executor: Executor, program: Program | None = None) -> Array:
    return get_parameter_value(cast(Parameter, program_or_default(program).global_block().var(name)), executor)


def _clone_var_in_block_(block: Block, var: Variable) -> Variable:
    return block._clone_variable(var)


def descriptions(
    program: Program | None, given: Iterable[Variable] | None, predicate: Predicate | None
) -> dict[str, VarDesc]:
    chosen = {}
    for var in filter(predicate, program_or_default(program).list_vars()) if given is None else given:
        if not isinstance(var, Variable):
            raise TypeError(f"vars takes Variables, got {type(var).__name__}")
        if var.type == VarType.LOD_TENSOR or var._desc.is_growing_table:
            chosen[var.name] = var._desc
        elif var.type not in NOT_DATA:
            origin = var._desc.origin or user_line()
            raise origin.error(f"{var.name} is a {var.type.name}, which cannot be saved or loaded yet")
    return chosen


def present_value(name: str) -> TensorRecord:
    tensor = global_scope().find(name)
    if tensor is None or tensor.storage is None:
        hint = "run the startup program or load the parameters first, in the same scope"
        raise user_line().error(f"cannot save {name}: it has no value in the scope", hint)
    return TensorRecord(tensor.storage.array, [level.tolist() for level in tensor.offsets])


def write_variables(
    folder: Path,
    variables: Collection[VarDesc],
    filename: PathName | None,
    others: Mapping[Path, folders.Content] | None = None,
    has_counts: bool = True,
) -> None:
    """Write their present values together with the `others`."""
    combined, others = None if filename is None else as_path(filename), others or {}
    names = [var.name for var in variables if not var.is_growing_table]
    files = folders.variable_files(folder, names, combined) if variables else {}
    for path in files.keys() & others.keys():
        raise user_line().error(f"the program and the parameters cannot both be saved as {path}")
    contents = {path: [present_value(name) for name in held] for path, held in files.items()}
    write_with_tables({**others, **contents}, tables_folder(folder, combined), variables, has_counts)


def write_with_tables(
    contents: Mapping[Path, folders.Content], folder: Path, variables: Iterable[VarDesc], has_counts: bool = True
) -> None:
    """Those files, and in `folder` the growing tables among `variables`."""
    tables = [var.name for var in variables if var.is_growing_table]
    with saving_tables(folder, tables, global_scope(), has_counts) as manifests:
        folders.write_files({**contents, **manifests})


def save_vars(
    executor: Executor,
    dirname: PathName | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathName | None = None,
) -> bytes | None:
    """Save `vars`, or the program's variables that meet `predicate`: in a file each, or all in `filename`.

    With neither a folder nor a file name, return what the combined file would hold.

    Unlike Fluid, a save that fails or is interrupted changes no file, so the earlier model stays whole. The same holds
    for every function that saves.
    """
    chosen = descriptions(main_program, vars, predicate)
    if not chosen:
        warn("there are no variables to save")
    elif dirname is None and filename is None:
        for var in (var for var in chosen.values() if var.is_growing_table):
            raise user_line().error(f"the growing table {var.name} can be saved only in a folder")
        memory = BytesIO()
        folders.write_content(memory, [present_value(name) for name in sorted(chosen)])
        return memory.getvalue()
    else:
        write_variables(as_path(dirname or ""), chosen.values(), filename)
    return None


def load_vars(
    executor: Executor,
    dirname: PathName | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathName | None = None,
) -> None:
    """Load what `save_vars` saved: all of it, or nothing. With no folder, `filename` may be the content itself.

    Unlike Fluid, a load that fails changes no variable, so none is left half loaded. The same holds for every function
    that loads.
    """
    listed = list(filter(predicate, program_or_default(main_program).list_vars()) if vars is None else vars)
    chosen = descriptions(None, listed, None)
    if not chosen:
        return
    is_content = dirname is None and isinstance(filename, bytes)
    folder, combined = as_path(dirname or ""), None if is_content or filename is None else as_path(filename)
    chosen, load_tables = without_saved_tables(tables_folder(folder, combined), chosen, global_scope())
    # A parameter server takes its rows from a whole tensor, unless it has saved them itself.
    parts = {var.name: var._part_of for var in listed if var._part_of is not None}
    parts = {name: part for name, part in parts.items() if filename or not (folder / name).exists()}
    chosen = {name: var for name, var in chosen.items() if name not in parts} | {x.name: x for x, _ in parts.values()}
    if dirname is None and isinstance(filename, bytes):
        names = sorted(chosen)
        source = f"the parameters given at {user_line()}"
        records = dict(zip(names, read_tensors(BytesIO(filename), source, [chosen[name] for name in names])))
    elif dirname is None and filename is None:
        raise user_line().error("there is nothing to load from: dirname and filename are both None")
    else:
        read = partial(folders.read_variables, folder, combined=combined)
        records = without_unsaved_state(read, chosen, global_scope()) if chosen else {}
    note_records(records)  # whole, so that the number of servers makes no difference
    records |= {name: TensorRecord(records[whole.name].array[rows], []) for name, (whole, rows) in parts.items()}
    store({var.name: records[var.name] for var in listed if var.name in records}, global_scope(), listed)
    load_tables()


def note_records(records: Mapping[str, TensorRecord]) -> None:
    """For checkpoints, which must not undo a script's own resuming."""
    note_load(global_scope(), {name: record.array for name, record in records.items()})


def store(records: Mapping[str, TensorRecord], scope: Scope, declared: Iterable[Variable] = ()) -> None:
    """A record for what is `declared` as a growing table gives the ids 0, 1 and so on their rows."""
    tables = {var.name for var in declared if var._desc.is_growing_table}
    for name, record in records.items():
        tensor = cast(LoDTensor, scope.declare(name))
        (tensor._take if name in tables else tensor.assign)(record.array)
        tensor.offsets = [np.array(level, np.int64) for level in record.offsets]


def save_params(
    executor: Executor, dirname: PathName | None, main_program: Program | None = None, filename: PathName | None = None
) -> bytes | None:
    """Save the parameters, without the optimizer's state."""
    return save_vars(executor, dirname, main_program, predicate=is_parameter, filename=filename)


def save_persistables(
    executor: Executor, dirname: PathName | None, main_program: Program | None = None, filename: PathName | None = None
) -> bytes | None:
    """Save all that training needs to resume."""
    return save_vars(executor, dirname, main_program, predicate=is_persistable, filename=filename)


def load_params(
    executor: Executor, dirname: PathName | None, main_program: Program | None = None, filename: PathName | None = None
) -> None:
    """Load what `save_params` saved."""
    load_vars(executor, dirname, main_program, predicate=is_parameter, filename=filename)


def load_persistables(
    executor: Executor, dirname: PathName | None, main_program: Program | None = None, filename: PathName | None = None
) -> None:
    """Load what `save_persistables` saved."""
    load_vars(executor, dirname, main_program, predicate=is_persistable, filename=filename)
