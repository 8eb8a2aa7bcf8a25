"""Embeddings, as the files that TensorBoard's projector reads beside a run's events."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.text_encoding import CEscape
from numpy.typing import NDArray

from headrace.files import write_bytes
from headrace.program.folders import write_files
from headrace.visualdl import arguments
from headrace.visualdl.events import Run, safe_name

_FOLDER = "projector"


def add(run: Run, tag: Any, vectors: Any, metadata: Any, header: Any) -> None:
    """Replace what the run has under this tag. `metadata` is a list of labels, or a list of such columns."""
    name, matrix = arguments.label("tag", tag), _matrix(vectors)
    table = _table(metadata, header, len(matrix))
    if not run.is_written:
        return
    stem = f"{_FOLDER}/{safe_name(name)}"
    fields = [f"tensor_name: {_quoted(name)}", f"tensor_path: {_quoted(f'{stem}.bytes')}"]
    fields += [f"tensor_shape: {size}" for size in matrix.shape] + [f"metadata_path: {_quoted(f'{stem}.tsv')}"]
    entry = "embeddings {\n" + "".join(f"  {field}\n" for field in fields) + "}\n"
    run.begin()
    contents = {"bytes": matrix.tobytes(), "tsv": table.encode(), "pbtxt": entry.encode()}
    write_files({run.folder / f"{stem}.{suffix}": content for suffix, content in contents.items()})
    # From the folder, to keep what other writers have added. One of them may be doing the same, so look again.
    written = None
    while (entries := _entries(run.folder)) != written:
        write_bytes(run.folder / "projector_config.pbtxt", written := entries)


def _entries(folder: Path) -> bytes:
    return b"".join(path.read_bytes() for path in sorted((folder / _FOLDER).glob("*.pbtxt")))


def add_words(run: Run, tag: str, vectors: Any, word_dict: Any) -> None:
    """The rows that `word_dict` names, in their order."""
    matrix = _matrix(vectors)
    if not isinstance(word_dict, Mapping) or not word_dict:
        raise arguments.misfit("word_dict", "a dictionary from words to their rows", word_dict)
    rows = {word: arguments.whole(f"the row of {word!r}", row, 0, len(matrix) - 1) for word, row in word_dict.items()}
    words = sorted(rows, key=rows.__getitem__)
    add(run, tag, matrix[[rows[word] for word in words]], [words], None)


def _matrix(vectors: Any) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        matrix = arguments.numbers("the embeddings", vectors).astype("<f4", copy=False)
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise arguments.misfit("the embeddings", "a matrix of finite numbers, with a row for each point", matrix)
    return matrix


def _table(metadata: Any, header: Any, rows: int) -> str:
    items = _listed("metadata", range(rows) if metadata is None else metadata)
    columns = [_listed("a column of metadata", each) for each in items] if items and _is_list(items[0]) else [items]
    if len(columns) == rows and all(len(column) == 1 for column in columns):  # Fluid's labels are [rows, 1]
        columns = [[column[0] for column in columns]]
    if wrong := [len(column) for column in columns if len(column) != rows]:
        raise arguments.misfit("the number of labels in a column of metadata", f"{rows}, one for each row", wrong[0])
    names = [] if header is None else _listed("metadata_header", header)
    if names and len(names) != len(columns):
        raise arguments.misfit("metadata_header", f"a name for each of {len(columns)} columns", header)
    if names and len(columns) == 1:  # the projector knows a header by the tab in it
        names, columns = [*names, "row"], [*columns, list(range(rows))]
    lines = [names or [f"label_{index}" for index in range(len(columns))]] if len(columns) > 1 else []
    return "".join("\t".join(map(_cell, line)) + "\n" for line in [*lines, *zip(*columns)])


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _listed(name: str, value: Any) -> list[Any]:
    if not _is_list(value):
        raise arguments.misfit(name, "a list", value)
    return list(value)


def _cell(label: Any) -> str:
    """A line break or a blank line would shift every later label to another point."""
    text = arguments.text("a label", label if isinstance(label, bytes) else str(label))
    text = text.translate({ord("\t"): "\\t", ord("\n"): "\\n", ord("\r"): "\\r"})
    return text if text.replace("\ufeff", "").strip() else f"'{text}'"


def _quoted(text: str) -> str:
    return f'"{CEscape(text.encode(), as_utf8=False)}"'
