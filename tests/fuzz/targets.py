"""Each format: where its samples come from, how they are damaged, and what reads them."""

from collections.abc import Callable
from fnmatch import fnmatch
from typing import NamedTuple

from fuzz import readers, samples
from fuzz.damages import (
    any_bytes,
    attribute,
    framed_json,
    hdf5,
    json_text,
    npy,
    operand,
    pickle_opcodes,
    pickled_values,
    protobuf,
    zipped_arrays,
)
from fuzz.folders import resealed
from fuzz.samples import stored
from onnx import ModelProto

from headrace.program.caffe.schema import pb
from headrace.program.schema import message_class
from headrace.serving.messages import MESSAGES


class Target(NamedTuple):
    sample: Callable
    damages: dict[str, list[Callable]]
    """For the files that match each pattern. One that is listed twice is twice as likely."""
    read: Callable
    """It may raise Declined, or a ProgramError that names the file."""

    def damaged(self, random):
        files = dict(self.sample(random))
        choices = [(name, ways) for name in files for pattern, ways in self.damages.items() if fnmatch(name, pattern)]
        name, damage = random.choice([(name, way) for name, ways in choices for way in ways])
        files[name] = damage(files[name], random)
        return resealed(files) if random.random() < 0.9 else files


def _mostly(*damages):
    """Damaged bytes seldom get past the parser."""
    return [*damages * 4, any_bytes]


def _middle_operator(program):
    return next(op for op in program.blocks[0].ops if op.type != "feed")


_PROGRAM = {"__model__": [*_mostly(protobuf(message_class("Program"))), attribute]}
_OPERATOR = {
    "__model__": [protobuf(message_class("Program"), _middle_operator), *[attribute] * 3],
    samples.FEEDS: [operand] * 2,
}
_GRAPH = {"*.onnx": _mostly(protobuf(ModelProto))}
_NODE = {
    "*.onnx": [protobuf(ModelProto, lambda model: model.graph), protobuf(ModelProto, lambda x: x.graph.node[0])],
}
_SNAPSHOT = {"*.caffemodel": _mostly(protobuf(pb.NetParameter)), "*.solverstate": _mostly(protobuf(pb.SolverState))}

TARGETS = {
    "fluid-program": Target(samples.fluid_model, _PROGRAM, readers.fluid_model),
    "fluid-program-compiled": Target(samples.fluid_model, _PROGRAM, readers.compiled_model),
    "fluid-training": Target(samples.training_model, _PROGRAM, readers.model),
    "fluid-operator": Target(samples.one_operator, _OPERATOR, readers.model),
    "fluid-operator-compiled": Target(samples.one_operator, _OPERATOR, readers.compiled_model),
    "fluid-parameters": Target(
        stored("fluid/recorded/saved/split", "fluid/recorded/saved/combined"),
        {"params": [any_bytes], "*.[wb]_?": [any_bytes]},
        readers.model,
    ),
    "fluid-checkpoint": Target(
        stored("fluid/recorded/checkpoint"),
        {"*.pd[po]*": [any_bytes, pickle_opcodes, pickled_values]},
        readers.fluid_checkpoint,
    ),
    "caffe-snapshot": Target(samples.caffe_snapshot("BINARYPROTO"), _SNAPSHOT, readers.caffe_snapshot),
    "caffe-hdf5": Target(samples.caffe_snapshot("HDF5"), {"*.h5": [hdf5, any_bytes]}, readers.caffe_snapshot),
    "caffe-mean": Target(samples.mean_image, {"*": _mostly(protobuf(pb.BlobProto))}, readers.mean_image),
    "onnx-model": Target(samples.onnx_model, _GRAPH, readers.model),
    "onnx-node": Target(samples.one_node, _NODE, readers.model),
    "onnx-node-compiled": Target(samples.one_node, _NODE, readers.compiled_model),
    "job-checkpoint": Target(
        stored("recovery/sample"), {"*.json": _mostly(json_text), "*.bin": [any_bytes]}, readers.job_checkpoint
    ),
    "table": Target(samples.table_model, {"*.json": _mostly(json_text) * 8, "*s": [any_bytes]}, readers.model),
    "kvstore-states": Target(
        stored("kvstore/recorded"), {"*.npz": [zipped_arrays, any_bytes]}, readers.optimizer_states
    ),
    "run-folder": Target(
        stored("models/sample"),
        {"*.json": _mostly(json_text), "*.npz": [zipped_arrays, any_bytes] * 3},
        readers.run_folder,
    ),
    "calibration-data": Target(
        samples.calibration_data,
        {"*.npy": [npy, any_bytes], "*.npz": [zipped_arrays, any_bytes]},
        readers.calibration_data,
    ),
    "theano-archive": Target(samples.theano_archive, {"*.zip": [zipped_arrays, any_bytes]}, readers.theano_archive),
    "server-message": Target(samples.server_message, {"*": _mostly(framed_json)}, readers.server_message),
    "http-request": Target(samples.http_request, {"*.json": [json_text] * 4, "*": [any_bytes]}, readers.http_request),
    "grpc-request": Target(samples.grpc_request, {"*": _mostly(protobuf(MESSAGES["Infer"]))}, readers.grpc_request),
    "exported-weights": Target(samples.exported_weights, {"*": [any_bytes]}, readers.exported_weights),
}
