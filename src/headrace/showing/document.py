"""All that the page shows, as data for JSON. Nodes refer to each other by their positions."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from headrace.errors import Origin
from headrace.inference import Trained
from headrace.inference.tracing import Layout
from headrace.showing.analysis import Analysis, analyse
from headrace.showing.details import Details, weights_of
from headrace.showing.diagram import Node, all_nodes, diagram
from headrace.showing.examples import Shapes, resized
from headrace.showing.fusion import Fusion
from headrace.showing.geometry import sheet_of
from headrace.showing.numbering import numbered
from headrace.showing.totals import totals_of, types_of

Json = dict[str, Any]


def describe(trained: Trained, title: str, format_name: str, shapes: Shapes | None = None) -> Json:
    """`shapes` are those of the inputs for which to count. Raises ProgramError only if one cannot be an input's."""
    trained = numbered(resized(trained, shapes or {}))
    found, weights = analyse(trained, shapes or {}), weights_of(trained)
    top = diagram(trained.program, weights)
    nodes, sheet = list(all_nodes(top)), sheet_of(top)
    numbers = {node: number for number, node in enumerate(nodes)}
    operators = {node.op.origin: numbers[node] for node in nodes if node.op}
    details = Details(trained, found, weights, numbers)

    def entry(node: Node) -> Json:
        corner, size = sheet.boxes[node]
        compiled = _fate(node.op.origin, found.fusion, operators) if node.op and found.fusion else {}
        return details.of(node) | compiled | {"box": [*corner, *size]}

    entries = list(map(entry, nodes))
    return {
        "title": title,
        "format": format_name,
        "notes": found.notes,
        "countedFor": _counted_for(trained, found),
        "totals": totals_of(entries, found),
        "types": types_of(entries, found),
        "groups": _groups(found.fusion, operators) if found.fusion else None,
        "target": found.fusion and found.fusion.target,
        "size": sheet.size,
        "nodes": entries,
        "edges": [
            {"from": numbers[each.source], "to": numbers[each.target], "points": each.points, "stray": each.is_stray}
            for each in sheet.routes
        ],
    }


def _fate(origin: Origin, fusion: Fusion, operators: Mapping[Origin, int]) -> Json:
    into = fusion.folded.get(origin)
    return {"once": origin in fusion.once, "foldedInto": None if into is None else operators.get(into)}


def _groups(fusion: Fusion, operators: Mapping[Origin, int]) -> list[Json]:
    """Each set of operators that some kernels serve."""
    served = Counter(tuple(sorted(operators[x] for x in kernel if x in operators)) for kernel in fusion.kernels)
    return [{"nodes": list(nodes), "kernels": kernels} for nodes, kernels in sorted(served.items()) if nodes]


def _counted_for(trained: Trained, found: Analysis) -> list[Json]:
    def described(name: str, layout: Layout) -> Json:
        return {"name": name, "shape": list(layout.shape), "sequences": list(layout.counts)}

    return [described(port.name, layout) for port, layout in zip(trained.inputs, found.counted_layouts or ())]
