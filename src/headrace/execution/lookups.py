"""Having a step fetch the rows that it needs from a growing table all at once."""

from collections.abc import Collection, Iterable, Iterator

from headrace.errors import blame
from headrace.ops import make_attribute
from headrace.ops.control.access import Blocks
from headrace.program.desc import OpDesc

LOOKUPS = ("lookup_table", "lookup_table_v2")
_TOGETHER = "headrace_look_up_together"


def with_lookups_joined(ops: Iterable[OpDesc], tables: Collection[str], blocks: Blocks) -> Iterator[OpDesc]:
    """Look-ups wait, with all that must follow them, until one comes whose ids depend on those."""
    lookups: dict[str, OpDesc] = {}
    followers: list[OpDesc] = []
    read, written = set[str](), set[str]()
    for op in ops:
        access = blocks.access(op)
        is_lookup = op.type in LOOKUPS and any(name in tables for name in op.inputs.get("W", ()))
        follows = not (written.isdisjoint([*access.reads, *access.writes]) and read.isdisjoint(access.writes))
        if is_lookup and follows:
            yield from [*lookups.values(), *followers]
            lookups, followers, read, written = {}, [], set(), set()
        if is_lookup:
            own = _together(op)
            joined = lookups.setdefault(repr((own.inputs["W"], own.attrs)), own)
            joined.inputs["Ids"] += op.inputs.get("Ids", [])
            joined.outputs["Out"] += op.output_names()
        elif follows:
            followers.append(op)
        else:
            yield op
            continue
        read.update(access.reads)
        written.update(access.writes)
    yield from [*lookups.values(), *followers]


def _together(op: OpDesc) -> OpDesc:
    """With no ids yet."""
    given = {"padding_idx": -1, "is_distributed": False} | {name: each.value for name, each in op.attrs.items()}
    attrs = {name: given[name] for name in ("padding_idx", "is_distributed")}
    attrs["drops_last_axis"] = op.type == "lookup_table"
    with blame(op.origin, op.type):
        typed = {name: make_attribute(_TOGETHER, name, value) for name, value in attrs.items()}
    return OpDesc(_TOGETHER, {"W": op.inputs["W"], "Ids": []}, {"Out": []}, typed, op.origin)
