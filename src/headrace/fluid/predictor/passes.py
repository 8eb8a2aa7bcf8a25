"""The parts of an AnalysisConfig that choose Fluid's passes."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from headrace.errors import user_line
from headrace.fluid.predictor.tensors import PaddleTensor
from headrace.inference import Trained
from headrace.inference.quantizing import quantize
from headrace.inference.quantizing.layers import find_layers


class PaddlePassBuilder:
    """Lists of names, which have no effect.

    Unlike Fluid, they start empty, since none of its passes is run.
    """

    def __init__(self, passes: Sequence[str] = (), /) -> None:
        self._passes, self._analysis_passes = list(passes), list[str]()

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def analysis_passes(self) -> list[str]:
        return list(self._analysis_passes)

    def set_passes(self, passes: Sequence[str], /) -> None:
        self._passes = list(passes)

    def append_pass(self, name: str, /) -> None:
        self._passes.append(name)

    def append_analysis_pass(self, name: str, /) -> None:
        self._analysis_passes.append(name)

    def insert_pass(self, position: int, name: str, /) -> None:
        self._passes.insert(position, name)

    def delete_pass(self, name: str, /) -> None:
        self._passes = [each for each in self._passes if each != name]

    def debug_string(self) -> str:
        return "".join(f"{name}\n" for name in self._passes)

    def turn_on_debug(self) -> None:
        """Does nothing."""


class MkldnnQuantizerConfig:
    """Unlike Fluid, the layers and their scales are those that `headrace quantize` would choose."""

    def __init__(self, other: MkldnnQuantizerConfig | None = None, /) -> None:
        self._data: Sequence[PaddleTensor] = () if other is None else other._data
        self._types: Collection[str] = () if other is None else other._types

    def set_quant_data(self, data: Sequence[PaddleTensor], /) -> None:
        """One batch to calibrate on, as `run` takes it."""
        self._data = list(data)

    def set_quant_batch_size(self, size: int, /) -> None:
        """Does nothing: the data has its own size."""

    def set_enabled_op_types(self, op_types: Collection[str], /) -> None:
        """By default, all. Fluid runs a `mul` as part of an `fc`, so either name stands for both."""
        self._types = {*op_types, *(("fc", "mul") if {"fc", "mul"} & set(op_types) else ())}

    def _applied_to(self, trained: Trained) -> Trained:
        names = trained.input_names
        if len(self._data) != len(names):
            message = f"the quantizer needs data for the inputs {names}, but has {len(self._data)} tensors"
            raise user_line().error(message, "call config.quantizer_config().set_quant_data")
        named = {tensor.name: tensor for tensor in self._data}
        tensors = named if named.keys() == set(names) else dict(zip(names, self._data))
        skipped = {layer.op.type for layer in find_layers(trained, (), False)}.difference(self._types)
        batch = {name: tensor._as_feed(name) for name, tensor in tensors.items()}
        return quantize(trained, [batch], skip=skipped if self._types else ())
