"""From any prototxt, the layers that predict and the inputs that they read."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace

from headrace.caffe.definitions import LAYER_TYPES
from headrace.caffe.opencv.layers import Layer
from headrace.caffe.structure import Entry, included
from headrace.errors import Origin
from headrace.notices import warn
from headrace.program.caffe.blobs import decode_blob
from headrace.program.caffe.prototxt import NetText, parse_net, require_known
from headrace.program.caffe.schema import TEST, Message
from headrace.program.caffe.unknown_fields import UnknownField, without_unknown_fields
from headrace.program.caffe.weights import Weights

_EVALUATORS = {"Accuracy", "DetectionEvaluate", "HDF5Output", "Silence"}
_MAKE_THEIR_OWN_TOPS = {"DummyData", "Parameter"}
_ONLY_FOR_TRAINING = "param", "loss_weight", "propagate_down", "include", "exclude", "phase", "blobs"
_WITHOUT_EFFECT = {*_ONLY_FOR_TRAINING, "transform_param", "save_output_param", "engine"}


def read_layers(data: bytes, file: str, weights: Weights, known: Container[str]) -> tuple[list[str], list[Layer]]:
    """The names of the inputs, and the layers. None of those works in place, so every result can be asked for."""
    data, unknown = without_unknown_fields(data, file)
    text = parse_net(data, file)  # types matter only in the layers that are kept
    text.net.state.phase = TEST
    inputs, entries = _predicting(included(text))
    if not entries:
        raise Origin(file).error("defines no layers that predict")
    for entry in (entry for entry in entries if entry.spec.type == "Python"):
        raise entry.origin.error("is refused, since loading a model runs no code", "caffe.Net runs Python layers")
    require_known([entry.origin for entry in entries], known)
    _judge(unknown, text, entries)

    latest, seen, layers = dict(zip(inputs, inputs)), Counter[str](), []
    for number, entry in enumerate(entries):
        spec = entry.spec
        for name in (name for name in spec.bottom if name not in latest):
            raise entry.origin.error(f"Unknown bottom blob {name!r}", "no earlier layer has it as a top")
        spec.bottom[:] = [latest[name] for name in spec.bottom]
        for position, name in enumerate(spec.top):
            latest[name] = spec.top[position] = f"{name}#{number}" if name in latest else name
        blobs = [*weights.pop(spec.name, {}).values()] or [decode_blob(each.SerializeToString()) for each in spec.blobs]
        seen[spec.name] += 1
        spec.name += f"_{seen[spec.name] - 1}" if seen[spec.name] > 1 else ""
        _as_opencv_reads(spec)
        layers.append(Layer(spec, replace(entry.origin, name=spec.name), blobs))
    return inputs, layers


def _predicting(entries: Sequence[Entry]) -> tuple[list[str], list[Entry]]:
    """The tops of data layers become inputs. Losses and scores go, with whatever follows from them."""
    sources, kept, lost = [], [], set[str]()
    for entry in entries:
        spec = entry.spec
        is_loss = LAYER_TYPES[spec.type].is_loss if spec.type in LAYER_TYPES else spec.type.endswith("Loss")
        if not spec.bottom and spec.type not in _MAKE_THEIR_OWN_TOPS:
            sources.append(spec)
        elif is_loss or spec.type in _EVALUATORS or not spec.top or not lost.isdisjoint(spec.bottom):
            lost.update(spec.top)
        else:
            kept.append(entry)
    read = {name for entry in kept for name in entry.spec.bottom}
    return [name for spec in sources for name in spec.top if spec.type == "Input" or name in read], kept


def _judge(unknown: Sequence[UnknownField], text: NetText, entries: Sequence[Entry]) -> None:
    """Among the parameters of a layer that runs, an unknown field may well change the result."""
    spelled_out = [origin for origin in text.origins if origin.line is not None]
    running, doubtful = {id(entry.origin) for entry in entries}, dict[str, int]()
    for field in unknown:
        origin, name = None if field.layer is None else spelled_out[field.layer], ".".join(field.path)
        is_idle = origin is not None and id(origin) not in running
        if is_idle or any(part in _WITHOUT_EFFECT or part.endswith("filler") for part in field.path):
            continue
        if origin is not None and len(field.path) > 1:
            raise replace(origin, line=field.line).error(f"headrace does not know {name}, which may change the result")
        doubtful.setdefault(name, field.line)
    if doubtful:
        listed = ", ".join(f"{name} (line {line})" for name, line in doubtful.items())
        warn(f"{text.file}: as OpenCV did, headrace ignores the unknown {listed}")


def _as_opencv_reads(spec: Message) -> None:
    for name in _ONLY_FOR_TRAINING:
        spec.ClearField(name)
    for parameters in (value for field, value in spec.ListFields() if field.name.endswith("_param")):
        for name in [field.name for field, _ in parameters.ListFields() if field.name.endswith("filler")]:
            if spec.type != "DummyData":
                parameters.ClearField(name)
    if spec.type == "PriorBox":
        given = spec.prior_box_param
        given.whole_sizes, given.clip = False, given.clip or not given.HasField("clip")
        for name in "img_size", "img_h", "img_w":
            given.ClearField(name)
    elif spec.type == "DetectionOutput":
        spec.detection_output_param.nms_param.ClearField("eta")
