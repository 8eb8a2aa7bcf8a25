"""Saving and loading growing tables. Each has a folder of its name, which holds its optimizer's state too."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from headrace.errors import Origin, ProgramError, user_line
from headrace.files import as_path, atomic_write, files_below, path_text, remove_tree
from headrace.fluid.remote.tables import RemoteTable
from headrace.notices import warn
from headrace.ops.growing_tables import table_in
from headrace.program.desc import NUMPY_TYPES, VarDesc
from headrace.program.folders import variable_files
from headrace.program.tensors import TensorRecord
from headrace.runtime.scope import Scope
from headrace.tables import tasks
from headrace.tables.manifest import MANIFEST, Manifest
from headrace.tables.saving import saving
from headrace.tables.table import Table
from headrace.tables.tasks import AnyTable, on_each_shard

_Records = dict[str, TensorRecord]

TABLES = ".tables"

only_changes = ContextVar("only_changes", default=False)


def tables_folder(folder: Path, combined: Path | None) -> Path:
    """A file of all the variables has its own, since another such file may lie beside it."""
    return folder if combined is None else as_path(path_text(folder / combined) + TABLES)


@contextmanager
def saving_tables(
    folder: Path, names: Collection[str], scope: Scope, has_counts: bool = True
) -> Iterator[dict[Path, bytes]]:
    """Writes their rows, and gives the manifests for the block to write. Until it has, an earlier save stays whole."""
    owners = {table.name: table for table in (table_in(scope, name) for name in names)}
    with ExitStack() as stack:
        manifests = {}
        for path, [owner] in variable_files(folder, list(owners), None).items():
            if path.is_file():
                raise Origin(str(path)).error("cannot save here: a growing table needs a folder, and this is a file")
            columns = {owner, *names}
            manifests[path / MANIFEST] = stack.enter_context(
                saving(owners[owner], path, columns, has_counts, only_changes.get())
            )
        # Scripts choose what to load by the files that exist.
        states = variable_files(folder, [name for name in names if name not in owners], None)
        yield manifests | dict.fromkeys(states, b"This is kept beside the rows of its growing table.\n")
    if folder.name.endswith(TABLES) and folder.is_dir():  # the file that they went with has been replaced
        for path in set(_table_folders(folder)).difference(each.parent for each in manifests):
            remove_tree(path)


def save_tables(folder: Path, names: Collection[str], scope: Scope) -> None:
    with saving_tables(folder, names, scope) as manifests:
        for path, manifest in manifests.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, durable=True) as file:
                file.write(manifest)


def without_saved_tables(
    folder: Path, variables: Mapping[str, VarDesc], scope: Scope
) -> tuple[dict[str, VarDesc], Callable[[], None]]:
    """The variables that are to be read as plain tensors, and what loads the others.

    A growing table may have been saved as a tensor, by Fluid or before the script asked for one.
    """
    tables = {name: var for name, var in variables.items() if var.is_growing_table}
    columns = {column.name: (path, column) for path, saved in _manifests(folder, tables) for column in saved.columns}
    for name in tables.keys() & columns.keys():
        (path, column), var = columns[name], tables[name]
        saved, declared = f"{column.dtype}[{column.width}]", f"{NUMPY_TYPES[var.dtype]}{list(var.shape[1:])}"
        if saved != declared:
            raise Origin(str(path)).error(f"cannot load {name}: its rows are {saved}, and the program's {declared}")
    for name in (name for name in tables if name not in columns and _held(scope, name) is None):
        hint = "to load it from a plain tensor, run the startup program first"
        raise Origin(str(folder / name)).error(f"cannot load {name}: there is no growing table here", hint)
    others = {name: var for name, var in variables.items() if name not in columns}
    return others, _preparing_load(folder, [name for name in tables if name in columns], scope)


def _preparing_load(folder: Path, names: Collection[str], scope: Scope) -> Callable[[], None]:
    """Checks all that it will read, and returns what loads it. As with any parameter, a trainer loads nothing."""
    if remote := [name for name in names if not isinstance(_held(scope, name), Table | None)]:
        warn(f"{remote} are not loaded, since servers hold them: load there, as with fleet.init_server")
    local = [name for name in names if name not in remote]
    check_tables(folder, local, scope)
    return lambda: load_tables(folder, local, scope)


def check_tables(folder: Path, names: Collection[str], scope: Scope) -> None:
    for path, table, own in _loads(folder, names, scope):
        on_each_shard(table, tasks.check, folder=str(path.absolute()), names=own)


def load_tables(folder: Path, names: Collection[str], scope: Scope) -> None:
    """On a trainer, the servers load their shards."""
    for path, table, own in _loads(folder, names, scope):
        on_each_shard(table, tasks.load, folder=str(path.absolute()), names=own)
        for name in own if isinstance(table, Table) else ():
            scope.declare(name).hold_table(table, name)


def columns_in(folder: Path) -> list[str]:
    """The names of all the growing tables there, and of their state."""
    return [column.name for path in _table_folders(folder) for column in Manifest.read(path).columns]


def _table_folders(folder: Path) -> list[Path]:
    return [path.parent for path in files_below(folder) if path.name == MANIFEST] if folder.is_dir() else []


def without_unsaved_state(
    read: Callable[[Mapping[str, VarDesc]], _Records], variables: Mapping[str, VarDesc], scope: Scope
) -> _Records:
    """Fluid trains such a table by plain SGD, whatever the optimizer, so its files have no state for one."""
    tables = {name: _held(scope, name) for name, var in variables.items() if var.is_growing_table}
    owners = [name for name, table in tables.items() if table is not None and table.name == name]
    powers = tuple(f"{owner}_beta{number}_pow_acc" for owner in owners for number in (1, 2))
    state = [name for name in variables if name.startswith(powers) or (name in tables and name not in owners)]
    try:
        return read(variables)
    except ProgramError:
        if not (owners and state):
            raise
    records = read({name: var for name, var in variables.items() if name not in state})
    warn(f"{state} could not be loaded with the tables {owners}, and stay as they are")
    return records


def _held(scope: Scope, name: str) -> AnyTable | None:
    """Servers that a trainer has left hold nothing for it."""
    table = None if (tensor := scope.find(name)) is None else tensor.table
    return None if isinstance(table, RemoteTable) and table.is_gone else table


def _manifests(folder: Path, names: Collection[str]) -> list[tuple[Path, Manifest]]:
    paths = [path for path in variable_files(folder, list(names), None) if path.is_dir()]
    return [(path, Manifest.read(path)) for path in paths]


def _loads(folder: Path, names: Collection[str], scope: Scope) -> list[tuple[Path, AnyTable, list[str]]]:
    """Each folder, the table to load it into, and the columns to take."""
    loads = []
    for path, manifest in _manifests(folder, names):
        first, own = manifest.columns[0], [column.name for column in manifest.columns if column.name in names]
        if first.name in names:
            held = _held(scope, first.name)
            loads.append((path, Table(first, manifest.policy) if held is None else held, own))
    if missing := sorted(set(names).difference(name for _, _, own in loads for name in own)):
        Manifest.read(folder / missing[0])  # which says what is missing
        raise user_line().error(f"{folder} holds another table under the name {missing[0]}")
    return loads
