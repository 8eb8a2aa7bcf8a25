"""A model's inputs and outputs as plain named tensors. Sequences are rows, and a tensor of offsets for each level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from headrace.execution import Sequences
from headrace.graph import INT64
from headrace.graph.core import Array
from headrace.inference import Port
from headrace.inference.trained import offsets_names
from headrace.serving.protocol import DATATYPES, Refusal, quoted

Tensors: TypeAlias = list[Array | Sequences]
"""One for each of a model's inputs, or each of its outputs."""


def flattened(ports: Sequence[Port]) -> dict[str, Port]:
    flat = {}
    for port in ports:
        flat[port.name] = port._replace(shape=(-1, *port.shape[1:])) if port.lod_level else port
        flat |= {name: Port(name, INT64, (-1,), 0) for name in offsets_names(port.name, port.lod_level)}
    return flat


@dataclass(frozen=True)
class Signature:
    inputs: Sequence[Port]
    outputs: Sequence[Port]

    @cached_property
    def flat_inputs(self) -> dict[str, Port]:
        return flattened(self.inputs)

    @cached_property
    def flat_outputs(self) -> dict[str, Port]:
        return flattened(self.outputs)

    @cached_property
    def needed(self) -> list[str]:
        return [name for name in self.flat_inputs if name not in self._offsets]

    @cached_property
    def _levels(self) -> list[list[str]]:
        return [offsets_names(port.name, port.lod_level) for port in self.inputs]

    @cached_property
    def _offsets(self) -> dict[str, str]:
        """Innermost first, with what each cuts. Those of a model that was exported to ONNX count too."""
        ports = self.flat_inputs
        cut = {f"{name}.offsets": name for name in sorted(ports, key=len) if ports[name].shape}
        return {name: items for name, items in cut.items() if name in ports and ports[name][1:3] == (INT64, (-1,))}

    def feeds(self, tensors: Mapping[str, Array]) -> Tensors:
        checked = {name: self._checked(name, array) for name, array in tensors.items()}
        for name in self.needed:
            if name not in checked:
                raise Refusal(f"the input {name!r} is missing")
        for name, items in self._offsets.items():
            count = len(checked[items]) - (items in self._offsets)
            checked[name] = _checked_offsets(name, checked.get(name), items, count)
        return [
            Sequences(checked[port.name], [checked[level] for level in levels]) if levels else checked[port.name]
            for port, levels in zip(self.inputs, self._levels)
        ]

    def check_wanted(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.flat_outputs:
                raise Refusal(f"there is no output {quoted(name)}: the model has {list(self.flat_outputs)}")

    def named(self, results: Tensors, wanted: Sequence[str]) -> dict[str, Array]:
        tensors: dict[str, Array] = {}
        for port, result in zip(self.outputs, results):
            if isinstance(result, Sequences):
                tensors[port.name] = result.rows
                tensors.update(zip(offsets_names(port.name, len(result.levels)), map(np.asarray, result.levels)))
            else:
                tensors[port.name] = result
        for name in wanted:
            if name not in tensors:
                raise Refusal(f"there is no output {name!r} for these inputs")
        return {name: tensors[name] for name in wanted} if wanted else tensors

    def _checked(self, name: str, array: Array) -> Array:
        if (port := self.flat_inputs.get(name)) is None:
            raise Refusal(f"there is no input {quoted(name)}: the model has {list(self.flat_inputs)}")
        if array.dtype != port.dtype:
            raise Refusal(f"the input {name!r} must be {DATATYPES[port.dtype]}, got {DATATYPES[array.dtype]}")
        shape = array.shape
        if array.ndim and port.shape[array.ndim :] == (1,):  # Fluid declares ids as a column
            array = array[..., np.newaxis]
        if array.ndim != len(port.shape) or any(0 <= fixed != size for fixed, size in zip(port.shape, array.shape)):
            raise Refusal(f"the input {name!r} must have the shape {list(port.shape)}, got {list(shape)}")
        return array


def _checked_offsets(name: str, level: Array | None, items: str, count: int) -> Array:
    """A level that is not given has one sequence."""
    if level is None:
        return np.array([0, count], INT64)
    if not len(level) or level[0] or level[-1] != count or (len(level) > 2 and (level[1:] < level[:-1]).any()):
        raise Refusal(f"{name!r} must rise from 0 to the {count} items of {items!r}, got {quoted(level[:9].tolist())}")
    return level
