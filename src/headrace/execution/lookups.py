"""Having a step fetch the rows that it needs from a growing table all at once."""

from collections.abc import Collection, Iterator, Sequence

from headrace.ops import make_attribute
from headrace.program.desc import OpDesc

LOOKUPS = ("lookup_table", "lookup_table_v2")
_TOGETHER = "headrace_look_up_together"


def with_lookups_joined(ops: Sequence[OpDesc], tables: Collection[str]) -> Iterator[OpDesc]:
    """A look-up joins the one before in the same table, if its ids were ready by then."""
    latest: dict[str, tuple[OpDesc, set[str]]] = {}
    """By table, with the variables that have been written since."""
    for op in ops:
        if op.type not in LOOKUPS or (table := op.inputs["W"][0]) not in tables:
            yield op
        else:
            own = _together(op)
            joined, changed = latest.get(table, (own, {table}))
            if joined.attrs == own.attrs and changed.isdisjoint(own.input_names() + own.output_names()):
                joined.inputs["Ids"] += own.inputs["Ids"]
                joined.outputs["Out"] += own.output_names()
            else:
                latest[table] = own, set()
                yield own
        for _, changed in latest.values():
            changed.update(op.output_names())


def _together(op: OpDesc) -> OpDesc:
    given = {"padding_idx": -1, "is_distributed": False} | {name: each.value for name, each in op.attrs.items()}
    attrs = {name: given[name] for name in ("padding_idx", "is_distributed")}
    attrs["drops_last_axis"] = op.type == "lookup_table"
    typed = {name: make_attribute(_TOGETHER, name, value) for name, value in attrs.items()}
    return OpDesc(_TOGETHER, {slot: op.inputs[slot] for slot in ("W", "Ids")}, op.outputs, typed, op.origin).copy()
