"""How far a script has got through its loops of epochs and their passes over the data, and getting it back there."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import asdict
from typing import Any, TypedDict

from headrace.checkpoints.parts import Part
from headrace.fluid.dataset import InMemoryDataset
from headrace.fluid.feeding.following import Reader
from headrace.fluid.recovery import generators
from headrace.fluid.recovery.generators import States
from headrace.fluid.recovery.passes import END, Pass, Position, reopen
from headrace.json_types import require_type
from headrace.notices import warn

ORDER = "@DATASET_ORDER@"

_MOST_BEGINNINGS = 1000
"""Each takes up to 7 kB in every checkpoint."""

Undo = Callable[[], None]


class _Notes(TypedDict):
    loop: int
    epoch: int
    passes: int
    has_finished: bool
    marks: dict[str, States]
    beginnings: list[tuple[list[int], States]]
    position: Position | None
    generators: States


def check_notes(notes: Any) -> None:
    """Raises if a script could not go to the position that they describe."""
    require_type(notes, _Notes, "progress")
    began_from = Position(**notes["position"]).began_from if notes["position"] else {}
    for states in (notes["generators"], began_from, *notes["marks"].values(), *(x for _, x in notes["beginnings"])):
        generators.try_out(states)


class Progress:
    """`at_boundary` is called wherever a checkpoint may be taken, with whether a pass has just run out.

    On its way back a script repeats some work, such as lowering a rate as an epoch begins. `remember` can undo that.
    """

    def __init__(self, at_boundary: Callable[[bool], None], remember: Callable[[], Undo]) -> None:
        self._at_boundary, self._remember = at_boundary, remember
        self._loops = self._loop = self._epoch = self._passes = 0
        """The loops that this run has begun; the present one; its present or next epoch; the passes ended in that."""
        self.has_finished = self._is_in_epoch = False
        self._marks: dict[str, States] = {}
        """The generators when the epoch began, and when its last pass ended."""
        self._open: tuple[Pass, object] | None = None
        self._beginnings: list[tuple[list[int], States]] = []
        """Of the earlier passes, each with the number of its loop and its number within its epoch."""
        self._unopened: list[tuple[list[int], States]] = []
        self._goal: Part | None = None
        """A restored position, until the script gets there."""
        self._undo: Undo | None = None

    @property
    def is_in_loop(self) -> bool:
        return self._is_in_epoch or self._open is not None

    @property
    def index(self) -> int | None:
        return None if self._open is None else self._open[0].position.taken - 1

    def part(self) -> Part:
        """What is under way counts as done: the batch, or outside a pass the epoch."""
        if self._goal is not None and (self._undo is not None or _is_inside(self._goal.notes)):
            return self._goal
        notes: dict[str, Any] = {"loop": self._loop, "epoch": self._epoch, "passes": self._passes}
        notes |= {"has_finished": self.has_finished, "marks": self._marks, "beginnings": self._beginnings}
        if self._open is None:
            ended = {"epoch": self._epoch + 1, "passes": 0} if self._is_in_epoch else {}
            return Part({}, notes | ended | {"position": None, "generators": generators.present()})
        current, source = self._open
        order = source._order if isinstance(source, InMemoryDataset) else None
        notes |= {"position": asdict(current.position), "generators": current.settled_generators()}
        return Part({} if order is None else {ORDER: order}, notes)

    def go_to(self, part: Part) -> None:
        notes = part.notes
        self._loops, self._loop, self._epoch, self._passes = 0, notes["loop"], notes["epoch"], 0
        self._beginnings = [(key, states) for key, states in notes["beginnings"]]
        self._unopened, self.has_finished = list(self._beginnings), notes["has_finished"]
        self._goal, self._undo = part, None
        generators.assume(notes["generators"])

    def epochs(self, count: int) -> Generator[int, None, None]:
        loop, self._loops = self._loops, self._loops + 1
        self._set_out()
        if loop > self._loop:
            self._loop, self._epoch, self._passes = loop, 0, 0
        if self._goal is not None and loop == self._loop:
            notes = self._goal.notes
            generators.assume(notes["marks"].get("epoch", {}) if _is_inside(notes) else notes["generators"])
            if not _is_inside(notes) or self._epoch >= count:
                self._arrive()
        while loop == self._loop and self._epoch < count and not self.has_finished:
            self._marks, self._is_in_epoch = {"epoch": generators.present()}, True
            try:
                yield self._epoch
            finally:
                self._end_pass()
                self._passes, self._is_in_epoch, self._goal, self._undo = 0, False, None, None
            self._epoch += 1  # unless the loop was left, perhaps by Ctrl-C in the middle of the epoch
            self._at_boundary(False)

    def batches(self, reader: Reader, source: object, can_reopen: bool) -> Generator[Any, None, None]:
        if self._open is not None:
            warn("a checkpoint keeps the position of one reader at a time, and not of this second one", RuntimeWarning)
            yield from reader()
            return
        self._set_out()
        key = [self._loop, self._passes]
        if can_reopen and len(self._beginnings) < _MOST_BEGINNINGS:
            reopen(reader, [states for each, states in self._unopened if each == key])
        self._unopened = [each for each in self._unopened if each[0] != key]
        if self.has_finished or (self._goal is not None and self._passes < self._goal.notes["passes"]):
            return self._skip_pass()
        self._open = opened = (current := Pass(reader), source)
        try:
            self._catch_up(current, source)
            while self._open is opened:
                self._at_boundary(current.peek() is END)
                if (batch := current.read()) is END:
                    break
                yield batch
        finally:
            if self._open is opened:
                self._end_pass(can_reopen)

    def _set_out(self) -> None:
        if self._goal is not None and self._undo is None:
            self._undo = self._remember()

    def _arrive(self) -> None:
        if self._undo is not None:
            self._undo()
        self._goal = self._undo = None

    def _skip_pass(self) -> None:
        self._passes += 1
        if self._goal is not None and self._passes == (notes := self._goal.notes)["passes"]:
            self._marks["pass"] = notes["marks"].get("pass", {})
            generators.assume(self._marks["pass"])
            if notes["position"] is None:
                self._arrive()

    def _catch_up(self, current: Pass, source: object) -> None:
        if (goal := self._goal) is not None and goal.notes["position"] is not None:
            if ORDER in goal.arrays and isinstance(source, InMemoryDataset):
                source._take_order(goal.arrays[ORDER])
            current.catch_up(Position(**goal.notes["position"]), goal.notes["generators"])
        self._arrive()

    def _end_pass(self, can_reopen: bool = False) -> None:
        if self._open is None:
            return
        (current, _), self._open = self._open, None
        current.close()
        self._marks["pass"] = ended = generators.present()
        if can_reopen and len(self._beginnings) < _MOST_BEGINNINGS:
            used = {name: state for name, state in current.position.began_from.items() if state != ended[name]}
            self._beginnings.append(([self._loop, self._passes], used))
        self._passes += 1


def _is_inside(notes: Mapping[str, Any]) -> bool:
    """Of an epoch, and not between two."""
    return bool(notes["position"] or notes["passes"])


def at_start_of_epoch(notes: Mapping[str, Any]) -> Part:
    """For a process whose share of the data is no longer what it was."""
    return Part({}, {**notes, "passes": 0, "position": None, "beginnings": [], "generators": {}})
