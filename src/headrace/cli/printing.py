"""A command's results, as text or as JSON."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def print_json(results: Iterable[Mapping[str, Any]]) -> None:
    for result in results:
        print(json.dumps(result))


def report(
    options: argparse.Namespace, result: Mapping[str, Any], lines: Iterable[str], warnings: Sequence[str] = ()
) -> None:
    """Of a command that has one result."""
    for each in warnings:
        print(f"warning: {each}", file=sys.stderr)
    if options.json:
        print_json([{**result, "warnings": list(warnings)}])
    else:
        print(*lines, sep="\n")


def as_text(value: Any, joints: str = " /") -> str:
    """On one line, and with nothing that a terminal would obey."""
    if isinstance(value, list):
        return joints[0].join(as_text(each, joints[1:]) for each in value)
    if isinstance(value, float):
        return f"{value:.4f}".rstrip("0").rstrip(".")
    text = "-" if value is None else str(value)
    return "".join(each if each.isprintable() or each in "\xa0\u202f\u3000" else ascii(each)[1:-1] for each in text)


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [list(map(as_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())
