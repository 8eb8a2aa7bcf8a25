"""Lays out a diagram, innermost boxes first, and gives everything its place on one sheet."""

from dataclasses import dataclass, field

from headrace.showing.diagram import Node
from headrace.showing.layout import Point, draw

_SIZES = {"operator": (216, 46), "input": (216, 46), "output": (216, 46), "outer": (176, 24)}
_PADDING, _TITLE, _NARROWEST_BOX = 22, 52, 340


@dataclass(frozen=True)
class Route:
    source: Node
    target: Node
    points: list[Point]
    is_stray: bool


@dataclass
class Sheet:
    size: Point
    boxes: dict[Node, tuple[Point, Point]] = field(default_factory=dict)
    """The top left and size of each."""
    routes: list[Route] = field(default_factory=list)

    def paste(self, other: "Sheet", left: int, top: int) -> None:
        self.boxes |= {node: ((x + left, y + top), size) for node, ((x, y), size) in other.boxes.items()}
        for each in other.routes:
            points = [(x + left, y + top) for x, y in each.points]
            self.routes.append(Route(each.source, each.target, points, each.is_stray))


def sheet_of(nodes: list[Node]) -> Sheet:
    inner = {node: sheet_of(node.inner) for node in nodes if node.inner}
    sizes = [_around(inner[node]) if node in inner else _SIZES[node.kind] for node in nodes]
    numbers = {node: number for number, node in enumerate(nodes)}
    drawing = draw(sizes, [(numbers[source], numbers[node]) for node in nodes for source in node.sources.values()])
    routes = [Route(nodes[a], nodes[b], points, (a, b) in drawing.strays) for (a, b), points in drawing.routes.items()]
    sheet = Sheet(drawing.size, dict(zip(nodes, zip(drawing.corners, sizes))), routes)
    for node, contents in inner.items():
        (left, top), (width, _) = sheet.boxes[node]
        sheet.paste(contents, left + (width - contents.size[0]) // 2, top + _TITLE)
    return sheet


def _around(contents: Sheet) -> Point:
    width, height = contents.size
    return max(width + 2 * _PADDING, _NARROWEST_BOX), height + _TITLE + _PADDING
