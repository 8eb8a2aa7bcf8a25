"""A profile's rows as text."""

import os
from collections.abc import Sequence

from headrace.runtime.profiling.rows import Row

_NUMBERS = ("Calls", "Total ms", "Share", "Ave ms", "Min ms", "Max ms", "GFLOP/s", "MB/call")


def format_rows(rows: Sequence[Row]) -> list[str]:
    whole = sum(row.seconds for row in rows) or 1
    cells = [("Operator", "Line", *_NUMBERS, "Fused into it"), *(_cells(row, whole) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    alignments = "<<" + ">" * len(_NUMBERS) + "<"
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, alignments, widths)).rstrip()
        for line in cells
    ]


def _cells(row: Row, whole: float) -> tuple[str, ...]:
    return (
        _printable(f"{row.name} {row.detail}".rstrip()),
        _printable(_from_here(str(row.origin or ""))),
        str(row.calls),
        f"{row.seconds * 1e3:.3f}",
        f"{row.seconds / whole:.1%}",
        *(f"{seconds * 1e3:.3f}" for seconds in (row.seconds / row.calls, row.shortest, row.longest)),
        f"{row.gflops:.1f}" if row.flops else "",
        f"{row.bytes / row.calls / 1e6:.3f}" if row.bytes else "",
        ", ".join(row.fused),
    )


def _from_here(place: str) -> str:
    return place.removeprefix(os.getcwd() + os.sep)


def _printable(text: str) -> str:
    """Names can come from a model's file, and must not steer the terminal."""
    return text if text.isprintable() else ascii(text)[1:-1]
