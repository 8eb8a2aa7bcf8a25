"""Showing graphs, and the values that pass through them."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from headrace.extras import library
from headrace.runtime.host import is_rehearsal
from headrace.theano.compile.function_module import Function
from headrace.theano.compile.ops import ViewOp
from headrace.theano.gof.graph import Apply, Variable, ancestors, io_toposort
from headrace.theano.problems import problem
from headrace.theano.scan_module.scan_op import Scan
from headrace.theano.settings import config

_INFIXES = {"add": "+", "sub": "-", "mul": "*", "true_div": "/", "int_div": "//", "pow": "**", "dot": "\\dot"}


def _print_attributes(op: "Print", x: Any) -> None:
    for name in op.attrs:
        found = getattr(x, name)
        print(op.message, name, "=", found() if callable(found) else found)


class Print(ViewOp):
    """The identity, which calls `global_fn(self, array)` whenever its result is computed."""

    __props__ = ("message", "attrs", "global_fn")
    keeps_shapes = True

    def __init__(
        self, message: str = "", attrs: Sequence[str] = ("__str__",), global_fn: Callable[..., Any] = _print_attributes
    ) -> None:
        self.message, self.attrs, self.global_fn = message, tuple(attrs), global_fn

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        super().perform(node, inputs, output_storage)
        if not is_rehearsal.get():
            self.global_fn(self, inputs[0])

    def __repr__(self) -> str:
        return f"Print{{message={self.message!r}}}"


def _outputs_of(obj: Any) -> list[Variable]:
    if isinstance(obj, list | tuple):
        return [output for each in obj for output in _outputs_of(each)]
    if isinstance(obj, Variable):
        return [obj]
    if not hasattr(graph := obj.maker.fgraph if isinstance(obj, Function) else obj, "outputs"):
        raise problem(TypeError, f"cannot show {obj!r}", "give a variable, a node, a function or a list of them")
    return list(graph.outputs)


def _letters(number: int) -> str:
    return (_letters(number // 26) if number >= 26 else "") + chr(ord("A") + number % 26)


_ID_STYLES: dict[str, Callable[[int, object], object]] = {
    "CHAR": lambda number, _: _letters(number),
    "int": lambda number, _: number,
    "id": lambda _, item: id(item),
    "": lambda *_: "",
}


def debugprint(
    obj: Any,
    depth: int = -1,
    print_type: bool = False,
    file: Any = None,
    ids: str = "CHAR",
    stop_on_name: bool = False,
) -> Any:
    """A tree, in which a node's inputs are shown only once. With `file="str"` it is returned."""
    if ids not in _ID_STYLES:
        raise problem(ValueError, f"ids must be one of {list(_ID_STYLES)}, got {ids!r}")
    numbers: dict[object, int] = {}
    opened: set[Apply] = set()
    loops: list[Any] = []

    def label(x: Variable) -> str:
        item = x.owner or x
        mark = f" [id {_ID_STYLES[ids](numbers.setdefault(item, len(numbers)), item)}]" * bool(ids)
        mark += f" <{x.type}>" * print_type
        if x.owner is None:
            return f"{x}{mark}"
        return f"{x.owner.op}{f'.{x.index}' * (x.owner.nout > 1)}{mark} {x.name or ''!r}"

    def tree(root: Variable, margin: str) -> Iterator[str]:
        pending = [(root, margin, margin, depth)]
        while pending:
            x, own, inner, left = pending.pop()
            if left == 0:
                continue
            yield own + label(x)
            if (node := x.owner) and node not in opened and left != 1 and not (stop_on_name and x.name):
                opened.add(node)
                loops.extend([x] * isinstance(node.op, Scan))
                for at, source in enumerate(reversed(node.inputs)):
                    pending.append((source, f"{inner} |", inner + (" |" if at else "  "), left - 1))

    lines = [line for output in _outputs_of(obj) for line in tree(output, "")]
    lines += ["", "Inner graphs of the scan ops:"] * bool(loops)
    for loop in loops:  # which grows by those inside them
        lines += ["", label(loop), *(line for each in loop.owner.op.step.outputs for line in tree(each, " >"))]
    text = "".join(f"{line}\n" for line in lines)
    if file == "str":
        return text
    (file or sys.stdout).write(text)
    return file


def pprint(obj: Variable) -> str:
    """As a formula. A variable that has a name is shown by it, unless it is `obj`."""
    texts: dict[Variable, str] = {}
    named = {each for each in ancestors([obj]) if each.name and each is not obj}
    for x in ancestors([obj], named):
        if x.owner is None or x in named:
            texts[x] = str(x)
        elif (name := str(x.owner.op)) in _INFIXES:
            texts[x] = "({})".format(f" {_INFIXES[name]} ".join(texts[each] for each in x.owner.inputs))
        else:
            operands = ", ".join(texts[each] for each in x.owner.inputs)
            texts[x] = f"(-{operands})" if name == "neg" else f"{name}({operands})"
    return texts[obj]


pp = pprint


@dataclass
class _Picture:
    is_compact: bool
    shows_ids: bool
    is_filled: bool
    colours: Mapping[str, str]
    longest_label: int
    names_stand_alone: bool

    def __post_init__(self) -> None:
        self._pydot = library("pydot", "caffe")
        self.dot, self._names, self._numbers = self._pydot.Dot(), dict[object, str](), count()

    def add_graph(self, nodes: Sequence[Apply], outputs: Sequence[Variable]) -> None:
        for at, node in enumerate(nodes):
            text = f"{node.op} id={at}" if self.shows_ids else str(node.op)
            self._add(node, text, "ellipse", self.colours.get(str(node.op)))
        for x in ancestors(outputs):
            self._add_variable(x, x in outputs)
        for node in nodes:
            for at, x in enumerate(node.inputs):
                self._connect(x, node, label=str(at))

    def _add_variable(self, x: Variable, is_output: bool) -> None:
        if self.is_compact and x.owner and not x.name and not is_output:
            self._names[x] = self._names[x.owner]
            return
        text = x.name if x.name and self.names_stand_alone else f"{x.name or ''} {x.type}".strip()
        self._add(x, text, "box", "dodgerblue" if is_output else None if x.owner else "green")
        if x.owner:
            self._connect(x.owner, x)

    def _add(self, item: object, text: str, shape: str, colour: str | None) -> None:
        self._names[item] = f"n{next(self._numbers)}"
        text = text if len(text) <= self.longest_label else f"{text[: self.longest_label - 3]}..."
        paint = {"style": "filled", "fillcolor": colour} if self.is_filled else {"color": colour}
        quoted = text.replace("\\", "\\\\").replace('"', '\\"')
        label = f'"{quoted}"'
        self.dot.add_node(self._pydot.Node(self._names[item], label=label, shape=shape, **(paint if colour else {})))

    def _connect(self, source: object, target: object, **attributes: str) -> None:
        self.dot.add_edge(self._pydot.Edge(self._names[source], self._names[target], **attributes))


def pydotprint(
    fct: Any,
    outfile: Any = None,
    compact: bool = True,
    format: str = "png",
    with_ids: bool = False,
    high_contrast: bool = True,
    cond_highlight: Any = None,
    colorCodes: dict[str, str] | None = None,
    max_label_size: int = 70,
    scan_graphs: bool = False,
    var_with_name_simple: bool = False,
    print_output_file: bool = True,
    return_image: bool = False,
) -> bytes | None:
    """The formats "dot" and "raw" need only pydot, and the others Graphviz too. `cond_highlight` has no effect."""
    picture = _Picture(compact, with_ids, high_contrast, colorCodes or {}, max_label_size, var_with_name_simple)
    graphs = [_outputs_of(fct)]
    for outputs in graphs:  # which grows by the steps of scans
        nodes = io_toposort([], outputs)
        picture.add_graph(nodes, outputs)
        graphs += [node.op.step.outputs for node in nodes if scan_graphs and isinstance(node.op, Scan)]

    image: bytes = picture.dot.to_string().encode() if format in ("dot", "raw") else picture.dot.create(format=format)
    if return_image:
        return image
    if outfile is None:
        os.makedirs(config.compiledir, exist_ok=True)
    path = os.fspath(outfile or os.path.join(config.compiledir, "theano.pydotprint.cpu"))
    with open(path := path if path.endswith(f".{format}") else f"{path}.{format}", "wb") as file:
        file.write(image)
    if print_output_file:
        print(f"The picture is in {path}")
    return None
