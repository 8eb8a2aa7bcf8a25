"""Having a step fetch just the rows that it looks up in a table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from headrace.fluid.remote.routes import attributes
from headrace.ops import make_attribute
from headrace.program.desc import OpDesc, ProgramDesc, VarDesc

_LOOKUPS = ("lookup_table", "lookup_table_v2")
_GRADIENTS = ("lookup_table_grad", "lookup_table_v2_grad")


def is_only_looked_up(program: ProgramDesc, table: str) -> bool:
    """Whether it is read only by sparse look-ups, outside any loop."""
    readers = [(block, op) for block in program.blocks for op in block.ops if table in op.input_names()]
    return bool(readers) and all(
        block.idx == 0 and op.type in _LOOKUPS + _GRADIENTS and attributes(op).get("is_sparse") for block, op in readers
    )


def with_remote_lookups(ops: Sequence[OpDesc], tables: Collection[VarDesc]) -> list[OpDesc]:
    for table in tables:
        ops = list(_remote(ops, table))
    return list(ops)


def _remote(ops: Sequence[OpDesc], table: VarDesc) -> Iterator[OpDesc]:
    """A look-up joins the one before, if its ids were ready by then."""
    stand_in, latest, changed = f"{table.name}@SHAPE", None, set[str]()
    for op in ops:
        if op.type not in _LOOKUPS + _GRADIENTS or op.inputs["W"] != [table.name]:
            yield op
        elif op.type in _GRADIENTS:  # which reads only the table's shape
            yield _op("fill_constant", op, {}, [stand_in], shape=table.shape, dtype=int(table.dtype))
            yield replace(op, inputs=op.inputs | {"W": [stand_in]})
        else:
            own = _lookup(op, table)
            if latest and latest.attrs == own.attrs and changed.isdisjoint(own.input_names() + own.output_names()):
                latest.inputs["Ids"] += own.input_names()
                latest.outputs["Out"] += own.output_names()
            else:
                yield (latest := own)
                changed = set()
        changed.update(op.output_names())


def _lookup(op: OpDesc, table: VarDesc) -> OpDesc:
    attrs = {"table": table.name, "shape": table.shape, "dtype": int(table.dtype)}
    attrs |= {"padding_idx": attributes(op).get("padding_idx", -1), "drops_last_axis": op.type == "lookup_table"}
    return _op("headrace_remote_lookup", op, {"Ids": op.inputs["Ids"]}, op.outputs["Out"], **attrs)


def _op(type: str, like: OpDesc, inputs: dict[str, list[str]], outputs: list[str], **attrs: object) -> OpDesc:
    typed = {name: make_attribute(type, name, value) for name, value in attrs.items()}
    return OpDesc(type, inputs, {"Out": outputs}, typed, like.origin).copy()
