"""The import hook that compiles the user's modules our way."""

import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, cast

from headrace.legacy.compiling import compile_script
from headrace.legacy.ownership import is_users_file


def rewrite_user_modules() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _UserModuleFinder())
    # `runpy.run_path` imports nothing, and it is how multiprocessing loads the script in a spawned worker.
    vars(runpy)["compile"] = _compile_for_runpy


def _compile_for_runpy(source: bytes, path: str, mode: str, **options: Any) -> CodeType:
    if is_users_file(os.fsdecode(path)):
        return compile_script(source, path)
    return cast(CodeType, compile(source, path, "exec", **options))


class RewritingLoader(SourceFileLoader):
    """Compiles from source every time: a .pyc file would be shared with plain Python."""

    def get_code(self, fullname: str | None = None) -> CodeType:
        return compile_script(self.get_data(self.path), self.path)


class _UserModuleFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and type(spec.loader) is SourceFileLoader and is_users_file(spec.loader.path):
            spec.loader = RewritingLoader(name, spec.loader.path)
        return spec
