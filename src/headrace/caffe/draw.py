"""Pictures of nets, by pydot and Graphviz."""

import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from headrace.errors import user_line
from headrace.extras import library
from headrace.files import atomic_write
from headrace.program.caffe.prototxt import FilePath, described
from headrace.program.caffe.schema import TEST, TRAIN, Message, enum_name, pb

LAYER_STYLE_DEFAULT = {"shape": "record", "style": "filled", "fillcolor": "#6495ED"}
NEURON_LAYER_STYLE = {**LAYER_STYLE_DEFAULT, "fillcolor": "#90EE90"}
"""For a layer that works in place."""
BLOB_STYLE = {"shape": "octagon", "style": "filled", "fillcolor": "#E0E0E0"}

_COLORS = {"Convolution": "#FF5050", "Deconvolution": "#FF5050", "InnerProduct": "#CC33FF", "Pooling": "#FF9900"}
_WEIGHTED = {
    "Convolution": "convolution_param",
    "Deconvolution": "convolution_param",
    "InnerProduct": "inner_product_param",
}
_NO_LABEL = '""'


def draw_net_to_file(
    caffe_net: Message, filename: FilePath, rankdir: str = "LR", phase: int | None = None, display_lrm: bool = False
) -> None:
    """In the format that the file's extension names."""
    path = Path(filename)
    if not path.suffix:
        raise user_line().error(f"{path} needs an extension that names a format, such as .png, .svg or .raw")
    picture = draw_net(caffe_net, rankdir, path.suffix[1:].lower(), phase, display_lrm)
    try:
        with atomic_write(path) as file:
            file.write(picture)
    except OSError as error:  # which names the draft
        raise OSError(error.errno, error.strerror, str(path)) from None


def draw_net(
    caffe_net: Message, rankdir: str, ext: str = "png", phase: int | None = None, display_lrm: bool = False
) -> bytes:
    """The picture, in one of Graphviz's formats. "raw" is its source, and needs no Graphviz."""
    source: bytes = get_pydot_graph(caffe_net, rankdir, True, phase, display_lrm).to_string().encode()
    if ext == "raw":
        return source
    if (dot := shutil.which("dot")) is None:
        advice = "install it with `apt install graphviz` or `brew install graphviz`, or ask for the format raw"
        raise FileNotFoundError(f"drawing a net needs the program `dot` of Graphviz: {advice}")
    result = subprocess.run([dot, f"-T{ext}"], input=source, capture_output=True, check=False)
    if result.returncode:
        raise user_line().error(f"Graphviz cannot draw the net: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout


def get_pydot_graph(
    caffe_net: Message, rankdir: str, label_edges: bool = True, phase: int | None = None, display_lrm: bool = False
) -> Any:
    """A `pydot.Dot` of a NetParameter's blobs and layers: those of one phase, or all."""
    if not isinstance(caffe_net, pb.NetParameter):
        hint = "read the prototxt with text_format.Merge(text, caffe_pb2.NetParameter())"
        raise user_line().error(f"drawing needs a NetParameter, not a {type(caffe_net).__name__}", hint)
    if rankdir not in ("LR", "RL", "TB", "BT"):
        raise user_line().error(f"rankdir is LR, RL, TB or BT, not {rankdir!r}")
    if phase not in (None, TRAIN, TEST):
        raise user_line().error(f"phase is caffe.TRAIN, caffe.TEST or None, not {phase!r}")
    pydot = library("pydot", "caffe")
    graph = pydot.Dot(_quoted([caffe_net.name or "Net"]), graph_type="digraph", rankdir=rankdir)
    shown = [each for each in described(caffe_net, str(user_line())).net.layer if _is_in(each, phase)]
    # Nodes are numbered, since dot would read a name such as "a:b" or "node" as its own syntax.
    names = dict.fromkeys(name for layer in shown for name in (*layer.bottom, *layer.top))
    blobs = {name: f"blob{number}" for number, name in enumerate(names)}
    for name, node in blobs.items():
        graph.add_node(pydot.Node(node, label=_quoted([name]), **BLOB_STYLE))
    for number, layer in enumerate(shown):
        node, style = f"layer{number}", {**LAYER_STYLE_DEFAULT, "fillcolor": choose_color_by_layertype(layer.type)}
        if len(layer.top) == 1 and layer.top == layer.bottom:
            style = NEURON_LAYER_STYLE
        graph.add_node(pydot.Node(node, label=get_layer_label(layer, rankdir, display_lrm), **style))
        for name in layer.bottom:
            graph.add_edge(pydot.Edge(blobs[name], node))
        for name in layer.top:
            graph.add_edge(pydot.Edge(node, blobs[name], label=get_edge_label(layer) if label_edges else _NO_LABEL))
    return graph


def get_layer_label(layer: Message, rankdir: str, display_lrm: bool = False) -> str:
    """As a quoted string of dot. It is on one line when the net runs up or down."""
    parts = [layer.name, f"({layer.type})"]
    if layer.type == "Pooling":
        parts = [layer.name, f"({enum_name(layer.pooling_param, 'pool')} Pooling)", *_window(layer.pooling_param)]
    elif _WEIGHTED.get(layer.type) == "convolution_param":
        parts += _window(layer.convolution_param)
    if display_lrm and layer.type in _WEIGHTED and any(rates := get_layer_lr_mult(layer)):
        parts.append("lr mult: {:.1f}, {:.1f}".format(*rates))
    return _quoted(parts, " " if rankdir in ("TB", "BT") else r"\n")


def get_edge_label(layer: Message) -> str:
    """For the edges to its tops."""
    if layer.type in _WEIGHTED:
        return str(getattr(layer, _WEIGHTED[layer.type]).num_output)
    return f"Batch {layer.data_param.batch_size}" if layer.type == "Data" else _NO_LABEL


def get_layer_lr_mult(layer: Message) -> tuple[float, float]:
    """Of the weights and of the bias."""
    if layer.type not in _WEIGHTED or len(layer.param) > 2:
        raise user_line().error(f"layer {layer.name!r} ({layer.type}) does not have just weights and a bias")
    weights, bias, *_ = *(each.lr_mult for each in layer.param), 1.0, 1.0
    return weights, bias


def get_pooling_types_dict() -> dict[int, str]:
    return {number: name for name, number in pb.PoolingParameter.PoolMethod.items()}


def choose_color_by_layertype(layertype: str) -> str:
    return _COLORS.get(layertype, LAYER_STYLE_DEFAULT["fillcolor"])


def _window(given: Message) -> list[str]:
    def size(field: str, default: object) -> str:
        stem, value = field.removesuffix("_size"), getattr(given, field)
        if given.HasField(f"{stem}_h") or given.HasField(f"{stem}_w"):
            return f"{getattr(given, f'{stem}_h')}x{getattr(given, f'{stem}_w')}"
        return str((value if isinstance(value, int) else "x".join(map(str, value))) or default)

    kernel = size("kernel_size", "global" if getattr(given, "global_pooling", False) else 1)
    return [f"kernel size: {kernel}", f"stride: {size('stride', 1)}", f"pad: {size('pad', 0)}"]


def _is_in(layer: Message, phase: int | None) -> bool:
    """Whether some stage and level of that phase has the layer."""
    if phase is None:
        return True
    if layer.include and layer.exclude:
        raise user_line().error(f"layer {layer.name!r} has both include and exclude rules")
    if layer.include:
        return any(rule.phase == phase or not rule.HasField("phase") for rule in layer.include)
    return pb.NetStateRule(phase=phase) not in layer.exclude


def _quoted(parts: list[str], separator: str = "") -> str:
    """dot gives a meaning to quotes, backslashes, HTML's entities and, in a record, braces, bars and angles."""
    escaped = (re.sub(r'[\\"{}|<>]', r"\\\g<0>", part).replace("&", "&amp;") for part in parts)
    return '"' + re.sub(r"[\x00-\x1f]", " ", separator.join(escaped)) + '"'
