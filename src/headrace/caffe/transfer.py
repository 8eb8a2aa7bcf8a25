"""Moving weights between a net and a file or another net. Layers are matched by name."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from headrace.caffe.blobs import Blob, Shape
from headrace.caffe.logs import logger
from headrace.caffe.nodes import Node, Weight
from headrace.caffe.wiring import Wiring
from headrace.checkpoints.loads import note_load
from headrace.errors import ProgramError, user_line
from headrace.files import write_together
from headrace.notices import warn
from headrace.program.caffe.weights import SavedBlob, SavedLayer, Weights
from headrace.runtime.scope import Array

_Source = TypeVar("_Source", Array, Blob)


def load(wiring: Wiring, weights: Weights, file: str) -> None:
    """All or nothing."""
    pairs = _paired(wiring, weights, file)
    if wiring.weights and not pairs:
        warn(f"no layer in {file} has the name of a layer with weights in this net, so nothing was loaded")
    for name in weights.keys() - {node.spec.name for node in wiring.nodes}:
        logger.info("Ignoring source layer %s", name)
    for weight, values in pairs:
        wiring.set_weight(weight, values)
    note_load(wiring, {weight.name: values for weight, values in pairs})


def share(wiring: Wiring, other: Wiring) -> None:
    sources = {node.spec.name: dict(enumerate(each.blob for each in node.weights)) for node in reversed(other.nodes)}
    for weight, blob in _paired(wiring, sources, "the other net"):
        weight.blob._share(blob)


def warn_of_namesakes(wiring: Wiring) -> None:
    firsts: dict[str, Node] = {}
    for node in (node for node in wiring.nodes if node.weights):
        if (first := firsts.setdefault(node.spec.name, node)).weights != node.weights:
            outcome = "snapshots and test nets will mix up their weights; rename one"
            warn(f"{node.origin} has the same name as {first.origin}, so {outcome}")


def saved_layers(wiring: Wiring, with_diffs: bool) -> list[SavedLayer]:
    def blobs(node: Node) -> Iterator[SavedBlob]:
        for weight, shape in zip(node.weights, _shapes(node)):
            diff = weight.blob._diff.peek().reshape(shape) if with_diffs else None
            yield SavedBlob(weight.blob._data.peek().reshape(shape), diff, not _owns(node, weight))

    return [(node.spec, list(blobs(node))) for node in wiring.nodes]


def write_files(writers: Mapping[Path, Callable[[BinaryIO], None]]) -> None:
    try:
        write_together(writers)
    except OSError as error:
        raise user_line().error(f"cannot write {next(iter(writers))}: {error.strerror or error}") from None


def _owns(node: Node, weight: Weight) -> bool:
    return weight.name.startswith(node.key)


def _shapes(node: Node) -> list[Shape]:
    """A layer may see a weight that it shares in another shape."""
    return (
        [each.blob.shape for each in node.weights] if node.code is None else [each.shape for each in node.code.weights]
    )


def _paired(wiring: Wiring, sources: Mapping[str, Mapping[int, _Source]], file: str) -> list[tuple[Weight, _Source]]:
    pairs: list[tuple[Weight, _Source]] = []
    faults: list[str] = []
    for node in (node for node in wiring.nodes if node.spec.name in sources and (node.weights or not node.is_inserted)):
        given = sources[node.spec.name]
        owned = {position for position, weight in enumerate(node.weights) if _owns(node, weight)}
        if not owned <= given.keys() <= set(range(len(node.weights))):
            if node.weights or [each.spec.name for each in wiring.nodes].count(node.spec.name) == 1:
                faults.append(f"{node.origin}: has {len(node.weights)} blobs, and in {file} it has {len(given)}")
            continue
        for position, source in given.items():
            shape = _shapes(node)[position]
            # Old files give every blob four axes.
            if [size for size in shape if size != 1] == [size for size in source.shape if size != 1]:
                pairs.append((node.weights[position], source))
            else:
                found = f"has the shape {list(shape)}, and in {file} it has {list(source.shape)}"
                faults.append(f"{node.origin}: shape mismatch: blob {position} {found}")
    if faults:
        raise ProgramError("\n".join([*faults, "hint: rename a layer to train it afresh"]))
    return pairs
