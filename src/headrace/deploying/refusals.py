"""What a library cannot do without Python, or without memory that it keeps."""

from collections.abc import Iterator
from dataclasses import replace

from headrace.compiler import Computation
from headrace.errors import Fault, refuse
from headrace.execution.dataflow import RANDOM_STATE, Dataflow
from headrace.graph import Value
from headrace.graph.closed import Graph
from headrace.graph.host import HostCall
from headrace.onnx.writing.nodes import operator_of
from headrace.ops.control.define import EFFECTS


def require_no_tables(flow: Dataflow) -> None:
    ops = (op for block in flow.blocks for op in block.ops)  # as they were written, before look-ups were joined
    uses = ((op, table.name) for op in ops for table in flow.tables if table.name in op.input_names())
    refuse((op.origin, f"{op.type}: uses the growing table {name}, which cannot be exported") for op, name in uses)


def require_self_contained(flow: Dataflow, whole: Computation, fetched: Graph) -> None:
    """`fetched` is the part of `whole` that gives the outputs."""
    effects = (x for at, x in zip(whole.destinations, whole.graph.outputs) if at == (EFFECTS, -1))
    observed = replace(fetched, outputs=[*fetched.outputs, *effects])
    calls = (value.site for value in _nested_values(observed) if isinstance(value.op, HostCall))
    refuse((site.origin, f"{operator_of(site)}: runs in Python, so it cannot be exported") for site in calls)
    refuse(_kept_state(flow, whole, fetched))


def _nested_values(graph: Graph) -> Iterator[Value]:
    for value in graph.values:
        yield value
        if isinstance(body := getattr(value.op, "body", None), Graph):
            yield from _nested_values(body)


def _kept_state(flow: Dataflow, whole: Computation, fetched: Graph) -> Iterator[Fault]:
    """Variables that a run changes, and that the outputs depend on."""
    read = {value.op for value in fetched.values}
    for name, old in zip(flow.inputs, whole.graph.inputs):
        is_changed = any(each is old or each == (name, -1) for each in whole.destinations)
        if name not in flow.reads or not is_changed or old.op not in read:
            continue
        if name == RANDOM_STATE:
            users = (value.site for value in fetched.values if any(each.op == old.op for each in value.inputs))
            yield from ((x.origin, f"{operator_of(x)}: draws random numbers, so it cannot be exported") for x in users)
        else:
            op = next(op for op in reversed(flow.all_ops) if name in op.output_names())
            yield op.origin, f"{op.type}: keeps {name} from one run to the next, so it cannot be exported"
