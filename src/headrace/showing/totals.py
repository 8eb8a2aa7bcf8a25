"""Sums over the page's nodes: for the whole model, and for each type of operator."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from headrace.showing.analysis import Analysis

Json = dict[str, Any]


def totals_of(nodes: Sequence[Json], found: Analysis) -> Json:
    kernels = len(found.fusion.kernels) if found.fusion else None
    return _sums([node for node in nodes if node["kind"] == "operator"], found) | {"kernels": kernels}


def types_of(nodes: Sequence[Json], found: Analysis) -> list[Json]:
    """The costliest first."""
    by_type = defaultdict(list)
    for node in nodes:
        if node["kind"] == "operator":
            by_type[node["type"]].append(node)
    rows = [{"type": name} | _sums(each, found) for name, each in sorted(by_type.items())]
    return sorted(rows, key=lambda row: (row["flops"] or 0, row["parameters"], row["operators"]), reverse=True)


def _sums(operators: Sequence[Json], found: Analysis) -> Json:
    weights = {each["name"]: each for node in operators for each in node["weights"] if each["isFirst"]}.values()
    counts = [node["count"] for node in operators if "count" in node]
    return {
        "operators": len(operators),
        "parameters": sum(each["size"] for each in weights),
        "bytes": sum(each["bytes"] for each in weights),
        **{key: None if found.counts is None else sum(x[key] for x in counts) for key in ("flops", "multiplyAdds")},
        **{key: any(each[key] for each in counts) for key in ("partial", "perPass", "conditional")},
    }
