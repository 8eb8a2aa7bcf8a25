"""From a user's source to code, as the Python that the program is in."""

import ast
import warnings
from types import CodeType

from headrace.legacy import versions
from headrace.legacy.evidence import Module
from headrace.legacy.rewrite import add_aids


def compile_script(source: bytes, path: str) -> CodeType:
    return compile_read(versions.read(source, path))


def compile_read(module: Module) -> CodeType:
    if versions.is_python2(module):
        from headrace.legacy.python2.compiling import compile_module  # which no other program should wait for

        return compile_module(module.source, module.path)
    if isinstance(error := module.likely_error(), SyntaxError):
        if module.sign is not None:
            error.msg += ". This is Python 2, but the program is running as Python 3: try `headrace run --python2`"
        raise error
    if module.tree is not None:
        for each in module.warnings:
            warnings.warn_explicit(each.message, each.category, module.path, each.lineno)
        try:
            return _compiled(module.tree, module.path)
        except RecursionError:
            pass  # Python accepts deeper expressions as text than as a tree.
    return compile(module.source, module.path, "exec", dont_inherit=True)


def _compiled(tree: ast.Module, path: str) -> CodeType:
    add_aids(tree)
    return compile(tree, path, "exec", dont_inherit=True)
