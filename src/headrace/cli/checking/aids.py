"""Which of the aids of `headrace run` a file relies on. These are notes, and not problems."""

import ast
import os
import re
from collections.abc import Iterator

from headrace.legacy.evidence import Module
from headrace.legacy.launchers import CAFFE_PROGRAMS
from headrace.legacy.old_calls import SURELY_OLD
from headrace.legacy.old_uses import first_old_use
from headrace.legacy.removed_names import REMOVED_NAMES
from headrace.legacy.renamed_modules import RENAMED_MODULES
from headrace.legacy.restoring import RemovedModule

_CALLED_BY_PATH = re.compile(
    rf"/({'|'.join(x for each in CAFFE_PROGRAMS.values() for x in each)})(?:\.bin)?\s+[-$\\\w]"
)
_PYTHON2 = re.compile(r"\bpython2(?:\.7)?\s")


def of_python(module: Module) -> Iterator[str]:
    use = first_old_use([module], [os.path.dirname(module.path) or os.curdir], calls_all=True)
    if (sign := module.sign or (use and use.sign)) is not None and (sign.is_proof or not module.suggests_python3):
        yield f"{module.path}:{sign.line}: needs translation from Python 2, since it has {sign.what}"
    used = sorted(_dotted_names(module.tree)) if module.tree is not None else []
    kinds = {
        "renamed modules": [(at, x) for at, x in used if x in RENAMED_MODULES and sign is not None],
        "removed names": [(at, x) for at, x in used if _is_removed(x)],
        "old calls": [(at, f"{last}()") for at, x in used if (last := x.rpartition(".")[2]) in SURELY_OLD],
    }
    for kind, found in kinds.items():
        if found:
            yield f"{module.path}:{found[0][0]}: needs {kind}: {', '.join(dict.fromkeys(x for _, x in found))}"


def of_shell(text: str, path: str) -> Iterator[str]:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if not line.lstrip().startswith("#")]
    for pattern, need in (
        (_CALLED_BY_PATH, "Caffe's programs at their paths: `headrace caffe link` writes them"),
        (_PYTHON2, "the `python2` that `headrace run` gives a shell script"),
    ):
        yield from [f"{path}:{number}: needs {need}" for number, line in lines if pattern.search(line)][:1]


def _is_removed(name: str) -> bool:
    library, _, member = name.rpartition(".")
    rows = REMOVED_NAMES.get(library, {})
    return isinstance(REMOVED_NAMES.get(name), RemovedModule) or (
        not isinstance(rows, RemovedModule) and member in rows
    )


def _dotted_names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """What it imports, and each attribute, in full where that begins with an imported name."""
    imported: dict[str, str] = {}
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)):
        start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for each in node.names:
            first = each.name.partition(".")[0]
            imported[each.asname or first] = start + (each.name if each.asname else first)
            yield from ((node.lineno, name) for name in (start[:-1], start + each.name))

    def spelled(node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{spelled(node.value)}.{node.attr}"
        return imported.get(node.id, "") if isinstance(node, ast.Name) else ""

    yield from ((node.lineno, spelled(node)) for node in ast.walk(tree) if isinstance(node, ast.Attribute))
