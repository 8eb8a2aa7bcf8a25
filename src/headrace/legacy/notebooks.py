"""Notebooks: running one from its file, and the aids inside IPython."""

import ast
import builtins
import json
import linecache
import os
import re
import sys
from types import ModuleType
from typing import Any

from headrace.errors import Origin
from headrace.extras import library
from headrace.legacy import versions
from headrace.legacy.compiling import compile_read
from headrace.legacy.evidence import Module
from headrace.legacy.rewrite import add_aids

_MAY_BE_MAGIC = re.compile(r"^\s*(?:[\w, ]+= *)?[%!?]|\?\s*$|^(?:cd|ls|pwd|cat|mkdir)\b", re.MULTILINE)
# IPython would compile what they time by itself, with no aids and as Python 3.
_TIMING = re.compile(r"^([ \t]*)(?:%%time[ \t]*$|%time[ \t]+)", re.MULTILINE)
_PLOTTING = re.compile(r"^%(matplotlib\b.*|pylab\b.*|load_ext +headrace\b.*)$", re.MULTILINE)


def read_cells(content: bytes, path: str) -> tuple[list[Module], bool]:
    """Its code, each cell as plain Python; and whether it says that it is Python 2. Raises ProgramError."""
    try:
        notebook = json.loads(content)
        sheets, about = notebook.get("worksheets") or [notebook], notebook.get("metadata", {})
        cells = [each for sheet in sheets for each in sheet["cells"] if each["cell_type"] == "code"]
        texts = ["".join(each["input"] if "input" in each else each["source"]) for each in cells]
        kernel, language = about.get("kernelspec", {}), about.get("language_info", {})
        is_python2 = str(language.get("version", "")).startswith("2.") or kernel.get("name") == "python2"
        name = str(language.get("name") or kernel.get("language") or "python")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise Origin(path).error(f"this is not a notebook, or it is damaged: {cause}") from None
    if name.lower() != "python":
        raise Origin(path).error(f"this notebook is in {name}, not Python")
    return [_cell(text, f"{path} [cell {number}]") for number, text in enumerate(texts, 1)], is_python2


def _cell(text: str, name: str) -> Module:
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    # There is no screen for figures, but `%pylab` also imported.
    text = _PLOTTING.sub(lambda x: "from pylab import *; import numpy, matplotlib, pylab" * ("pylab" in x[0][:6]), text)
    text = _TIMING.sub(r"\1", text)
    module = _module(text, name)
    if module.tree is None and _MAY_BE_MAGIC.search(text):
        transformer = library("IPython.core.inputtransformer2", "notebook").TransformerManager()
        return _module(transformer.transform_cell(text), name)
    return module


def _module(text: str, name: str) -> Module:
    """The mark says that it is UTF-8, and takes no line."""
    return Module(text.encode("utf-8-sig", "surrogatepass"), name)


def run_cells(cells: list[Module], is_python2: bool, main: ModuleType) -> None:
    def get_ipython() -> Any:
        shell = library("IPython.core.interactiveshell", "notebook").InteractiveShell
        if not shell.initialized():
            settings = library("traitlets.config", "notebook").Config({"HistoryManager": {"enabled": False}})
            hook, own = sys.excepthook, vars(main).get("__builtins__", builtins)
            shell.instance(user_module=main, config=settings)
            sys.excepthook, vars(main)["__builtins__"] = hook, own
        return shell.instance()

    os.environ.setdefault("MPLBACKEND", "agg")
    versions.decide(cells, is_python2)
    vars(main)["get_ipython"] = get_ipython
    futures: set[str] = set()
    for cell in cells:
        if versions.is_python2(cell):
            from headrace.legacy.python2 import compiling

            compiling.run(compiling.translated(cell.source, cell.path, "exec", futures), vars(main))
            futures = compiling.futures_in(vars(main))
        else:
            exec(compile_read(cell), vars(main))


class _Aids(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        add_aids(node)
        return node


def extend(shell: Any) -> None:
    """For the cells that an IPython runs from now on."""
    if not any(isinstance(each, _Aids) for each in shell.ast_transformers):
        shell.ast_transformers.append(_Aids())
