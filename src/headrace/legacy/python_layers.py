"""Finding the modules of Caffe's Python layers, which a program runs without importing them."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from keyword import iskeyword

_NET_ENDINGS = (".prototxt", ".pt", ".pbtxt")
_MOST_BYTES = 64 * 2**20
_COMMENT_OR_FIELD = re.compile(rb"""#.*|(?:\b(\w+)\s*:\s*)?(["'])((?:\\.|[^\\\n])*?)\2""")
_MAY_NAME_ONE = re.compile(rb"""\.(?:prototxt|pt|pbtxt)["']|module["']?\s*[=:]""")
_NET_FIELDS = (b"net", b"train_net", b"test_net")


def in_files(paths: Iterable[str]) -> list[str]:
    """Of nets, and of the nets of solvers. What cannot be read is left for Caffe to report."""
    pending, modules = list(dict.fromkeys(paths)), []
    for path in pending:  # which grows
        for field, _, value in _COMMENT_OR_FIELD.findall(_text_of(path)):
            if field == b"module":
                modules.append(os.fsdecode(value))
            elif field in _NET_FIELDS and os.fsdecode(value) not in pending:
                pending.append(os.fsdecode(value))
    return _importable(modules)


def in_script(tree: ast.Module, source: bytes, arguments: Iterable[str], folder: str) -> list[str]:
    """Of the prototxts that a script or its arguments name, and of the layers that it gives to a NetSpec."""
    nodes = list(ast.walk(tree)) if _MAY_NAME_ONE.search(source) else []  # a walk costs nearly as much as the parse
    texts = [x.value for x in nodes if isinstance(x, ast.Constant) and isinstance(x.value, str)]
    texts += [word.rpartition("=")[2] for word in arguments]
    paths = [os.path.join(start, x) for x in texts if x.endswith(_NET_ENDINGS) for start in (os.getcwd(), folder)]
    return _importable([*in_files(paths), *(name for node in nodes for name in _specified(node))])


def _specified(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Call(keywords=keywords):
            fields = {each.arg: each.value for each in keywords}
        case ast.Dict(keys, values):
            fields = {str(key.value): value for key, value in zip(keys, values) if isinstance(key, ast.Constant)}
        case _:
            return
    if "layer" in fields and isinstance(module := fields.get("module"), ast.Constant):
        yield str(module.value)


def _importable(names: Iterable[str]) -> list[str]:
    names = dict.fromkeys(names)
    return [name for name in names if all(x.isidentifier() and not iskeyword(x) for x in name.split("."))]


def _text_of(path: str) -> bytes:
    if not os.path.isfile(path):  # reading a pipe would use it up
        return b""
    try:
        with open(path, "rb") as file:
            start = file.read(1024)
            return b"" if b"\0" in start else start + file.read(_MOST_BYTES)  # PyTorch's weights end in .pt too
    except OSError:
        return b""
