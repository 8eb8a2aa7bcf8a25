"""Weights to start from: a ResNet of timm's, or an earlier run."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from headrace.conversion.sources import find_source, read
from headrace.errors import Origin
from headrace.extras import library
from headrace.files import as_path
from headrace.models.recipe import MAIN
from headrace.models.records import RECORD_FILE, read_learned, read_record
from headrace.runtime.scope import Array

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Pretrained(NamedTuple):
    learned: dict[str, Any]
    """As an `ImageModel` has it."""
    weights: Callable[[], dict[str, Array]]


def find_pretrained(name: str) -> Pretrained:
    """A folder, or else a name on Hugging Face."""
    if (folder := as_path(name)).is_dir():
        return _earlier_run(folder) if (folder / RECORD_FILE).exists() else _timm(lambda file: folder / file)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise Origin(name).error("this is neither a folder nor a name such as timm/resnet50.a1_in1k")
    return _timm(partial(_downloaded, name))


def _downloaded(name: str, file: str) -> Path:
    hub = library("huggingface_hub", "models")
    try:
        return Path(hub.hf_hub_download(name, file))
    except Exception as error:  # each version raises its HTTP library's own
        reason = str(error).strip().partition("\n")[0]
        raise Origin(name).error(f"there is no such folder, and Hugging Face did not give {file}: {reason}") from None


def _timm(file: Callable[[str], Path]) -> Pretrained:
    path = file(_CONFIG)
    try:
        config = json.loads(path.read_bytes())
        architecture, usage = str(config["architecture"]), config["pretrained_cfg"]
        learned = {
            "side": int(usage["input_size"][-1]),
            "middle": float(usage["crop_pct"]),
            "mean": list(map(float, usage["mean"])),
            "deviation": list(map(float, usage["std"])),
            "classes": [str(each) for each in config.get("label_names") or range(config["num_classes"])],
        }
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        raise Origin(str(path)).error(f"this is not the configuration of a model of timm's: {error!r}") from None
    if not (match := re.fullmatch(r"resnet(18|34|50|101|152)", architecture)):
        raise Origin(str(path)).error(f"{architecture} is not supported", "use resnet18, 34, 50, 101 or 152")
    network = {"kind": "resnet", "depth": int(match[1]), "width": 64, "is_small": False}
    return Pretrained(learned | {"network": network}, lambda: _safetensors(file(_WEIGHTS)))


def _safetensors(path: Path) -> dict[str, Array]:
    safetensors = library("safetensors", "models")
    try:
        arrays = library("safetensors.numpy", "models").load(path.read_bytes())
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise Origin(str(path)).error(f"the weights cannot be read: {error}") from None
    # PyTorch keeps a dense layer's matrix the other way round.
    return {name: (array.T if array.ndim == 2 else array).astype("float32", "C") for name, array in arrays.items()}


def _earlier_run(folder: Path) -> Pretrained:
    def weights() -> dict[str, Array]:
        trained = read(find_source([folder / MAIN]))
        tensors = {name: trained.scope.find(name) for name in trained.program.blocks[0].vars}
        return {name: tensor.storage.array for name, tensor in tensors.items() if tensor and tensor.storage}

    if "network" not in (learned := read_learned(folder)):
        raise Origin(str(folder)).error(f"a run of {read_record(folder).model} has no weights for a classifier")
    return Pretrained(learned, weights)
