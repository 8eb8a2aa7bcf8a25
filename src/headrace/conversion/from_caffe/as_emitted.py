"""A Caffe net as the operators that its layers emit, for one that calls of `fluid.layers` cannot describe."""

import numpy as np

from headrace.caffe.wiring import Wiring
from headrace.conversion.from_caffe.describing import load_weights, without_log
from headrace.conversion.from_caffe.probing import Probes
from headrace.conversion.from_caffe.screening import screened
from headrace.errors import Origin, refuse
from headrace.inference import Trained
from headrace.program.caffe.prototxt import FilePath
from headrace.program.desc import BlockDesc, OpDesc, ProgramDesc, VarDesc
from headrace.program.pruning import between_ends
from headrace.runtime.scope import Scope


@without_log()
def as_emitted(definition: FilePath, weights: FilePath) -> Trained:
    """It may have operators that Fluid lacks. As with `describe`, only an input of a fixed size is checked."""
    text, faults = screened(definition, for_fluid=False)
    refuse(faults)
    if not (wiring := Wiring(text)).outputs:
        raise Origin(text.file).error("the net has no outputs")
    notes, probes = load_weights(wiring, weights), Probes(wiring)
    stored = {weight.name: np.asarray(weight.blob.data) for weight in wiring.weights}
    ops = [op for code in probes.codes.values() for op in code.ops]
    variables = {name: VarDesc(name) for op in ops for name in op.output_names()}
    for node, code in probes.codes.items():
        stored |= {name: np.zeros(shape, np.float32) for name, shape in code.states.items()}
        if code.states:
            notes.append(f"{node.origin}: each call starts from a state of zeros, unless `expose_hidden` is set")
        for name in (name for name in wiring.outputs if wiring.blobs[name] in node.tops):
            last = wiring.blobs[name].name
            shape = tuple(-1 if size is None else size for size in probes.shapes_in(node)(last))
            variables[name] = VarDesc(name, shape=shape)
            ops += [OpDesc("assign", {"X": [last]}, {"Out": [name]}, origin=node.origin)] * (last != name)

    scope = Scope()
    for name, values in stored.items():
        variables[name] = VarDesc(name, shape=values.shape, persistable=True)
        scope.declare(name).assign(values)
    for top, shape in probes.inputs.items():
        sizes = (-1 if top in probes.batched else shape[0], *shape[1:])
        variables[top.name] = VarDesc(top.name, shape=sizes, need_check_feed=top not in probes.resizable)
    block = BlockDesc(vars=variables, ops=between_ends((top.name for top in probes.inputs), ops, wiring.outputs))
    return Trained(ProgramDesc([block]), scope, str(definition), notes)
