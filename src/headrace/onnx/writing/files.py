"""A finished graph as ONNX's messages and files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from headrace import __version__
from headrace.extras import library
from headrace.files import write_together
from headrace.onnx.writing.nodes import Body, Declared, Node
from headrace.runtime.scope import Array

OPSET, IR_VERSION = 18, 8

LARGEST_INLINE = 2_000_000_000
"""Bytes of weights. Protobuf's limit is 2 GiB, and the nodes need some of that."""

_SMALLEST_EXTERNAL, _ALIGNMENT = 1024, 65536


@dataclass(frozen=True)
class OnnxModel:
    graph: Body
    constants: Mapping[str, Array]

    @property
    def needs_data_file(self) -> bool:
        return sum(array.nbytes for array in self.constants.values()) > LARGEST_INLINE

    def serialized(self) -> bytes:
        """With all its weights."""
        return bytes(self._message({}, "").SerializeToString())

    def save(self, path: Path) -> None:
        """Weights that do not fit go in a second file, whose name has `.data` added."""
        offsets, end, data_path = {}, 0, path.with_name(f"{path.name}.data")
        for name, array in self.constants.items() if self.needs_data_file else ():
            if array.nbytes >= _SMALLEST_EXTERNAL:
                offsets[name] = -(-end // _ALIGNMENT) * _ALIGNMENT  # so that a runtime can map it
                end = offsets[name] + array.nbytes
        content = self._message(offsets, data_path.name).SerializeToString()
        writers: dict[Path, Any] = {data_path: partial(self._write_data, offsets)} if offsets else {}
        write_together(writers | {path: lambda file: file.write(content)})

    def _write_data(self, offsets: Mapping[str, int], file: BinaryIO) -> None:
        end = 0
        for name, offset in offsets.items():
            file.write(bytes(offset - end))
            file.write(np.ascontiguousarray(self.constants[name]).reshape(-1).view(np.uint8).data)
            end = offset + self.constants[name].nbytes

    def _message(self, offsets: Mapping[str, int], location: str) -> Any:
        onnx = library("onnx", "onnx")
        model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="headrace", producer_version=__version__)
        model.opset_import.add(domain="", version=OPSET)
        model.graph.CopyFrom(_graph(onnx.helper, self.graph, "model"))
        for name, array in self.constants.items():
            element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = model.graph.initializer.add(name=name, data_type=element, dims=array.shape)
            if name not in offsets:
                tensor.raw_data = array.tobytes()
                continue
            tensor.data_location = tensor.EXTERNAL
            for key, value in {"location": location, "offset": offsets[name], "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
        return model


def _graph(helper: Any, body: Body, name: str) -> Any:
    def declaration(each: Declared) -> Any:
        return helper.make_tensor_value_info(each.name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)

    def attribute(node: Node, key: str, value: Any) -> Any:
        if isinstance(value, Body):
            return _graph(helper, value, f"{node.outputs[0]}/{key}")
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def message(node: Node) -> Any:
        inputs, attributes = list(node.inputs), {key: attribute(node, key, x) for key, x in node.attributes.items()}
        while inputs and not inputs[-1]:
            inputs.pop()
        return helper.make_node(node.type, inputs, node.outputs, f"{node.type}:{node.outputs[0]}", **attributes)

    inputs, outputs, inner = (list(map(declaration, each)) for each in (body.inputs, body.outputs, body.inner))
    return helper.make_graph(list(map(message, body.nodes)), name, inputs, outputs, value_info=inner)
