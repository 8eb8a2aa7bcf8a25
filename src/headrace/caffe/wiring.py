"""Making a net's nodes from its description."""

import math
import re
from collections import Counter
from collections.abc import Mapping

from headrace.caffe import layer_types  # noqa: F401  (which registers them)
from headrace.caffe.blobs import Blob, BlobVec, Shape
from headrace.caffe.definitions import LAYER_TYPES, MANY, LayerType
from headrace.caffe.fillers import filled
from headrace.caffe.layer import Layer
from headrace.caffe.logs import logger
from headrace.caffe.nodes import Node, Version, Weight
from headrace.caffe.settings import new_generator
from headrace.caffe.structure import Entry, included, with_splits
from headrace.errors import OperandError
from headrace.graph import require
from headrace.program.caffe.blobs import decode_blob
from headrace.program.caffe.prototxt import NetText, require_known
from headrace.program.caffe.schema import Message, enum_name, pb
from headrace.runtime.scope import Array


class Wiring:
    """The layers of a net, set up and connected. Their weights wait for `fill`, since most are about to be loaded."""

    def __init__(self, text: NetText, types: Mapping[str, LayerType] = LAYER_TYPES) -> None:
        self.name: str = text.net.name
        self.nodes: list[Node] = []
        self.weights: list[Weight] = []
        self.blobs: dict[str, Version] = {}
        """The last version of each."""
        self._shared: dict[str, Weight] = {}
        self._unfilled: dict[Weight, tuple[Node, Message]] = {}
        self._names: Counter[str] = Counter()
        entries = included(text)
        require_known([entry.origin for entry in entries], types)
        unread: set[str] = set()
        for entry in with_splits(entries):
            if not entry.spec.HasField("phase"):
                entry.spec.phase = text.net.state.phase
            unread = unread.difference(entry.spec.bottom).union(entry.spec.top)
            self._add(entry, types[entry.spec.type])
        self.outputs = sorted(unread)
        self._choose_layouts()

    def fill(self) -> None:
        """Run the fillers of the weights that have not been given values."""
        random = new_generator()
        for weight, (node, filler) in self._unfilled.items():
            with node.blamed():
                weight.blob._data.put(filled(filler, weight.blob.shape, random))
        self._unfilled.clear()

    def set_weight(self, weight: Weight, values: Array) -> None:
        storage = weight.blob._data.settled()
        storage.array[...] = values.reshape(weight.blob.shape)
        storage.changed()
        self._unfilled.pop(weight, None)

    def _unique(self, name: str, suffix: str = "") -> str:
        """A variable's name. The characters that mark our own variables are escaped, so that none can clash."""
        name = re.sub("[:~@%]", lambda found: f"%{ord(found[0]):02X}", name) + suffix
        self._names[name] += 1
        return name if name and self._names[name] == 1 else f"{name}~{self._names[name]}"

    def _add(self, entry: Entry, kind: LayerType) -> None:
        spec = entry.spec
        logger.info("Creating Layer %s", spec.name)
        bottoms = [self.blobs[name] for name in spec.bottom]
        tops = [self._top(name, entry, at, bottoms) for at, name in enumerate(spec.top)]
        if kind.is_loss and not tops:
            tops.append(Version(self._unique("(automatic)"), Blob()))
        node = Node(
            spec, entry.origin, self._unique(spec.name, ":"), kind, Layer(spec), bottoms, tops, entry.is_inserted
        )
        self.nodes.append(node)
        with node.blamed():
            _check_counts(node, kind)
            self._set_up(node)
        node.reshape()
        logger.info("Setting up %s", spec.name)
        for top, weight in zip(tops, [*(spec.loss_weight or [float(kind.is_loss)]), *[0.0] * len(tops)]):
            logger.info("Top shape: %s(%d)", "".join(f"{size} " for size in top.blob.shape), top.blob.count)
            top.loss_weight = weight
            if weight:
                logger.info("    with loss weight %g", weight)
                top.blob._diff.blank = weight
                top.blob._diff.clear()

    def _top(self, name: str, entry: Entry, position: int, bottoms: list[Version]) -> Version:
        blob = self.blobs[name].blob if entry.in_place[position] else Blob()
        if entry.is_inserted:
            blob._data = bottoms[0].blob._data
        self.blobs[name] = Version(self._unique(name), blob)
        return self.blobs[name]

    def _set_up(self, node: Node) -> None:
        if isinstance(node.kind.definition, type):
            node.layer = node.kind.definition(node.spec)
            node.layer.setup(*node.blobs)
            node.layer.blobs = BlobVec(self._weight(node, at, blob).blob for at, blob in enumerate(node.layer.blobs))
        else:
            code = node.emit(lambda position, shape: self._weight(node, position, Blob(*shape)))
            node.layer.blobs.extend(weight.blob for weight in node.weights)
            for weight, wanted in zip(node.weights, code.weights):
                if weight.name.startswith(node.key):
                    filled(wanted.filler, (1,) * len(wanted.shape), new_generator())  # so that a typo is always found
                    self._unfilled[weight] = node, wanted.filler
                if not wanted.is_learned:
                    weight.spec.lr_mult = 0
        count = len(node.weights)
        require(len(node.spec.param) <= count, f"has {len(node.spec.param)} param entries, but only {count} blobs")
        for weight, given in zip(node.weights, node.spec.blobs):
            values = decode_blob(given.SerializeToString())
            require(values.size == weight.blob.count, f"lists a blob of shape {list(values.shape)} for {weight.blob}")
            self.set_weight(weight, values)

    def _weight(self, node: Node, position: int, blob: Blob) -> Weight:
        spec = pb.ParamSpec()
        if position < len(node.spec.param):
            spec.CopyFrom(node.spec.param[position])
        weight = self._shared.get(spec.name)
        if weight is None:
            weight = Weight(f"{node.key}w{position}", blob, spec)
            self.weights.append(weight)
            if spec.name:
                self._shared[spec.name] = weight
        else:
            _join(weight, spec, blob.shape)
        node.weights.append(weight)
        return weight

    def _choose_layouts(self) -> None:
        """What only compiled layers are likely to touch stays as they compute it."""
        public = {self.blobs[name].blob._data for name in self.outputs}
        public.update(blob._data for node in self.nodes if node.code is None for side in node.blobs for blob in side)
        for top in (top for node in self.nodes for top in node.tops):
            top.is_channels_last = top.blob._data not in public


def _check_counts(node: Node, kind: LayerType) -> None:
    for noun, (least, most), count in ("bottom", kind.bottoms, len(node.bottoms)), ("top", kind.tops, len(node.tops)):
        wanted = least if least == most else f"at least {least}" if most == MANY else f"{least} to {most}"
        require(least <= count <= most, f"takes {wanted} {noun} blob(s), and has {count}")
    spec = node.spec
    require(len(spec.loss_weight) in (0, len(node.tops)), "needs one loss_weight for each top, or none")
    require(len(spec.propagate_down) in (0, len(node.bottoms)), "needs one propagate_down for each bottom, or none")


def _join(weight: Weight, spec: Message, shape: Shape) -> None:
    """Take in a later layer's view of a shared weight."""
    is_permissive = enum_name(spec, "share_mode") == "PERMISSIVE"
    if shape != weight.blob.shape and not (is_permissive and math.prod(shape) == weight.blob.count):
        found = f"it needs the shape {list(shape)}, and an earlier layer {list(weight.blob.shape)}"
        raise OperandError(f"Cannot share param {spec.name!r}: {found}")
    for name in filter(spec.HasField, ("lr_mult", "decay_mult")):
        agrees = not weight.spec.HasField(name) or getattr(weight.spec, name) == getattr(spec, name)
        require(agrees, f"Shared param {spec.name!r} has mismatched {name}")
        setattr(weight.spec, name, getattr(spec, name))
