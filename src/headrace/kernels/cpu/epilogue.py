"""What a group does with each result: the stores, and the totals that each task keeps on the side."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from headrace.kernels.cpu.loops import in_lanes, off_crowding
from headrace.kernels.expressions import Buffer, Const, Element, Reduction, Variable, apply, cast_to
from headrace.kernels.group import Group, Range
from headrace.kernels.statements import TASK, Assign, Block, Kernel
from headrace.sizes import Size

_FLOAT64 = np.dtype("float64")


def finish(
    group: Group, each_row: Callable[[Block], Block], start: Size, stop: Size, width: int, beside: Block = ()
) -> Block:
    """Run a group that has no reductions left on a few rows, from `start` to `stop` of its last range.

    `beside` runs with each vector.
    """
    column = group.ranges[-1]

    def each_column(body: Callable[[int], Block]) -> Block:
        return in_lanes(column.symbol, start, stop, width, column.extent % width, body)

    def with_subtotals(lanes: int) -> Block:
        subtotals = [Variable(f"subtotal{number}", term.dtype, lanes) for number, term in enumerate(group.terms)]
        added = [apply("add", *pair) for pair in zip(subtotals, group.terms)]
        totals = [apply("add", total, cast_to(each, total.dtype)) for total, each in zip(group.totals, subtotals)]
        return [
            Assign(subtotals, [Const(0, each.dtype) for each in subtotals]),
            *each_row([*beside, Assign([*group.targets, *subtotals], [*group.values, *added])]),
            Assign(group.totals, totals),
        ]

    return each_column(with_subtotals) if group.totals else each_row(each_column(lambda _: [*beside, *group.body()]))


class TaskTotals:
    """Gives each task a row of totals of its own. They are float64, since a task may add very many terms."""

    def __init__(self, group: Group) -> None:
        self._column, self._wanted = group.ranges[-1], group.totals
        assert isinstance(self._column.extent, int)
        self._stride = off_crowding(self._column.extent, _FLOAT64)
        self._rows = [Buffer("totals", _FLOAT64, 0) for _ in group.totals]
        self.group = replace(group, totals=tuple(self._at(rows, TASK) for rows in self._rows))
        """What to schedule."""

    def _at(self, rows: Buffer, task: Size) -> Element:
        return Element(rows, task * self._stride + self._column.symbol)

    def completed(self, kernel: Kernel, width: int) -> tuple[Kernel, Group]:
        """The group's kernel with its totals cleared first, and a group that adds up those of all tasks."""
        column, task = self._column, Range.named("part", kernel.tasks)
        zeros = [Assign(self.group.totals, [Const(0, _FLOAT64)] * len(self._rows))]
        clear = in_lanes(column.symbol, 0, column.extent, width, column.extent % width, lambda _: zeros)
        sized = {rows: replace(rows, size=kernel.tasks * self._stride) for rows in self._rows}
        sums = tuple(
            cast_to(Reduction("add", self._at(rows, task.symbol), 0), total.dtype)
            for rows, total in zip(sized.values(), self._wanted)
        )
        cleared = replace(kernel, body=[*clear, *kernel.body]).on(sized)
        return cleared, Group(f"{kernel.name}_totals", (column,), self._wanted, sums, (task,))
