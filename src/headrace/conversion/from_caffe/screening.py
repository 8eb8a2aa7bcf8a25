"""Finding the layers that cannot convert before any is set up, since that imports modules and opens databases."""

from headrace.caffe.definitions import LAYER_TYPES
from headrace.caffe.structure import Entry, included
from headrace.errors import Fault, Origin
from headrace.program.caffe.prototxt import FilePath, LayerOrigin, NetText
from headrace.program.caffe.schema import TEST, pb
from headrace.program.caffe.surveying import survey

_RECURRENT = "headrace_resetting_rnn: no call of fluid.layers does what this operator does"
_NOT_IN_FLUID = {"LSTM": _RECURRENT, "RNN": _RECURRENT}
_REASONS = {"Python": "a Python layer cannot be converted"}
_HOW_TO_DEPLOY = "to make one, put an Input layer in the place of the data layers, and drop those that read labels"


def screened(path: FilePath, for_fluid: bool = True) -> tuple[NetText, list[Fault]]:
    """The part of the test net that can be set up, and what is wrong with the rest."""
    found = survey(path)
    if (text := found.text) is None or not text.net.layer:
        cause = "defines a solver, and not a net" if found.kind == "solver" else "defines no layers"
        raise Origin(str(path)).error(cause)
    text.net.state.phase = TEST
    entries = included(text)
    has_inputs = any(entry.spec.type == "Input" for entry in entries)
    for origin in filter(_reads_data, [entry.origin for entry in entries] if has_inputs else text.origins):
        raise origin.error("reads its own data, as a train_val net does: give the deploy net", _HOW_TO_DEPLOY)

    net, origins, faults = pb.NetParameter(name=text.net.name, state=text.net.state), [], list(found.faults)
    lost: set[str] = set()
    for entry in entries:
        if reason := _reason(entry) or _NOT_IN_FLUID.get(entry.spec.type, "") * for_fluid:
            faults.append((entry.origin, reason))
        if reason or not lost.isdisjoint(entry.spec.bottom):
            lost.update(entry.spec.top)
        else:
            net.layer.append(entry.spec)
            origins.append(entry.origin)
    return NetText(net, origins, text.file), faults


def _reads_data(layer: LayerOrigin) -> bool:
    return layer.type.endswith("Data")


def _reason(entry: Entry) -> str:
    spec = entry.spec
    if spec.type not in LAYER_TYPES:
        return "headrace has no layer of this type"
    if spec.type == "Input":
        shapes = spec.input_param.shape
        return (
            "" if shapes and all(each.dim and min(each.dim) > 0 for each in shapes) else "needs a shape to be converted"
        )
    runs_in_python = isinstance(LAYER_TYPES[spec.type].definition, type)
    return _REASONS.get(spec.type, "runs in Python, and has no operators to convert" if runs_in_python else "")
