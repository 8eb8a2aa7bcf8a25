"""A Caffe net and its weights as calls, a layer at a time."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from headrace.caffe import transfer
from headrace.caffe.logs import logger
from headrace.caffe.nodes import Node
from headrace.caffe.wiring import Wiring
from headrace.conversion.calls import Call, Input, IsTest, Network, Parameter, Refusal
from headrace.conversion.from_caffe.detections import detections
from headrace.conversion.from_caffe.probing import Probes
from headrace.conversion.from_caffe.screening import screened
from headrace.conversion.operands import Known, Operand, Weight, plain, variable
from headrace.conversion.rules import call
from headrace.conversion.translating import translate
from headrace.errors import Origin, ProgramError, refuse
from headrace.files import path_text
from headrace.program.caffe.prototxt import FilePath
from headrace.program.caffe.weights import read_weights

_ROLES = {"Bias": ["bias"], "PReLU": ["slope"], "Scale": ["scale", "offset"]}


@contextmanager
def without_log() -> Iterator[None]:
    level = logger.level
    logger.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


@without_log()
def describe(definition: FilePath, weights: FilePath) -> Network:
    """Raises ProgramError, with all the layers that cannot convert."""
    text, faults = screened(definition)
    try:
        wiring = Wiring(text)
    except ProgramError:
        refuse(faults)  # which may be the cause
        raise
    notes = [] if faults else load_weights(wiring, weights)
    network = _Translator(wiring).network()
    refused = {node.origin: node.reason for node in reversed(network.nodes()) if isinstance(node, Refusal)}
    refuse([*faults, *((origin, reason) for origin, reason in refused.items() if origin)])
    if not network.outputs:
        raise Origin(text.file).error("the net has no outputs")
    network.notes += notes
    return network


def load_weights(wiring: Wiring, path: FilePath) -> list[str]:
    saved, file = read_weights(path), path_text(path)
    given = {each for node in wiring.nodes if node.spec.name in saved or node.spec.blobs for each in node.weights}
    if wiring.weights and not given:
        raise Origin(file).error("has the weights of no layer of this net", "layers are matched by name")
    if any(node.weights and node.spec.name in saved for node in wiring.nodes):
        transfer.load(wiring, saved, file)
    wiring.fill()
    unsaved = [node for node in wiring.nodes if not given.issuperset(node.weights)]
    return [f"{node.origin}: {file} has no weights for it, so it has those of its fillers" for node in unsaved]


class _Translator:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._probes = wiring, Probes(wiring)
        self._values: dict[str, Operand] = {}
        self._users: dict[str, list[Node]] = defaultdict(list)
        for node in self._probes.codes:
            for position, weight in enumerate(node.weights):
                self._users[weight.name].append(node)
                self._values.setdefault(weight.name, self._known(node, position))

    def network(self) -> Network:
        probes, inputs, notes = self._probes, [], []
        for top, shape in probes.inputs.items():
            sizes = [-1 if top in probes.batched else shape[0], *shape[1:]]
            inputs.append(Input(name=top.name, shape=sizes, is_resizable=top in probes.resizable))
            self._values[top.name] = inputs[-1]
            if top not in probes.batched:
                notes.append(f"the net's layers fix the first size of the input {top.name!r} at {shape[0]}")
        for node in probes.codes:
            self._add(node)
        tops = {name: self._values[self._wiring.blobs[name].name] for name in self._wiring.outputs}
        return Network(self._wiring.name, inputs, [(name, variable(top, name)) for name, top in tops.items()], notes)

    def _known(self, node: Node, position: int) -> Known:
        weight, roles = node.weights[position], _ROLES.get(node.spec.type, ["weights", "bias"])
        values = np.asarray(weight.blob.data)
        if not self._probes.codes[node].weights[position].is_learned:
            return Known(values)
        name = f"{node.spec.name}_{roles[position] if position < len(roles) else position}"
        return Known(values, Weight(Parameter(name, values, plain(weight.spec.lr_mult), plain(weight.spec.decay_mult))))

    def _add(self, node: Node) -> None:
        code, values, spec = self._probes.codes[node], self._values, node.spec
        stateful = Refusal(origin=node.origin, reason="keeps a state from one run to the next")
        values |= dict.fromkeys(code.states, stateful)
        if spec.type == "Dropout":
            values[node.tops[0].name] = self._dropout(node)
        elif spec.type == "InnerProduct" and (dense := self._dense(node)):
            values[node.tops[0].name] = dense
        else:
            translate(code.ops, values, self._probes.shapes_in(node), spec.name)
        if spec.type == "DetectionOutput" and spec.detection_output_param.share_location:
            values[node.tops[0].name] = self._detections(node)
        for top, name in zip(node.tops, spec.top):
            if isinstance(result := values[top.name], Known | list) or node.is_inserted:
                continue
            result.name, result.origin = result.name or name, result.origin or node.origin
            if spec.type == "BatchNorm" and isinstance(result, Call) and result.function == "batch_norm":
                result.keywords["momentum"] = plain(spec.batch_norm_param.moving_average_fraction)

    def _detections(self, node: Node) -> Call:
        op = next(op for op in self._probes.codes[node].ops if op.type == "multiclass_nms2")
        boxes, scores = (variable(self._values[name], node.spec.name) for name in op.input_names())
        return detections(op, boxes, scores, node.spec.detection_output_param.num_classes)

    def _dropout(self, node: Node) -> Call:
        """The test net has no operator for it."""
        given, x = node.spec.dropout_param, variable(self._values[node.bottoms[0].name], node.spec.name)
        scaling = "upscale_in_train" if given.scale_train else "downgrade_in_infer"
        is_test = False if given.sample_weights_test else IsTest()
        return call("dropout", x, plain(given.dropout_ratio), is_test=is_test, dropout_implementation=scaling)

    def _dense(self, node: Node) -> Call | None:
        """`fc` holds the transpose of Caffe's weights, which suits no other kind of layer that shares them."""
        given, shapes = node.spec.inner_product_param, self._probes.codes[node]
        axis = given.axis % len(shapes.bottom_shapes[0])
        if not axis or not all(_alike(node, user) for weight in node.weights for user in self._users[weight.name]):
            return None
        parameters = []
        for weight, wanted in zip(node.weights, shapes.weights):
            known = self._values[weight.name]
            assert isinstance(known, Known) and known.weight is not None
            if not known.weight.is_placed:
                known.weight.place(wanted.shape)
                if not given.transpose:
                    known.weight.parameter.values = known.weight.parameter.values.T
            parameters.append(known.weight.parameter)
        matrix, bias = parameters if given.bias_term else (*parameters, False)
        x = variable(self._values[node.bottoms[0].name], node.spec.name)
        return call("fc", x, given.num_output, num_flatten_dims=axis, param_attr=matrix, bias_attr=bias)


def _alike(node: Node, other: Node) -> bool:
    ours, theirs = node.spec.inner_product_param, other.spec.inner_product_param
    same = all(getattr(ours, name) == getattr(theirs, name) for name in ("axis", "num_output", "transpose"))
    return same and other.spec.type == "InnerProduct"
