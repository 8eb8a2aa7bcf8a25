"""Rewriting the forms that Caffe dropped before 1.0, and still reads."""

from headrace.errors import OperandError
from headrace.program.caffe.schema import Message, enum_name, pb

_IRREGULAR = "AbsVal ArgMax BNLL HDF5Data HDF5Output Im2col LRN MVN ReLU TanH"
_TYPES = {name.upper(): name for name in _IRREGULAR.split()} | {"SOFTMAXLOSS": "SoftmaxWithLoss"}
_SPECS = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult", "weight_decay": "decay_mult"}
_SOURCES = ("data_param", "image_data_param", "window_data_param")
_TRANSFORMS = ("scale", "mean_file", "crop_size", "mirror")


def upgraded_layer(old: Message) -> Message:
    """What a `layers { }` entry is as a `layer { }`."""
    if old.HasField("layer"):
        raise OperandError(
            "this is the form of 2013, with a layer inside each `layers`",
            "run the original Caffe's upgrade_net_proto_text",
        )
    words = enum_name(old, "type")
    fields = {field.name: value for field, value in old.ListFields() if field.name not in _SPECS}
    new = pb.LayerParameter(**fields | {"type": _TYPES.get(words.replace("_", ""), words.title().replace("_", ""))})
    for old_name, new_name in _SPECS.items():
        for position, value in enumerate(getattr(old, old_name)):
            setattr(new.param[position] if position < len(new.param) else new.param.add(), new_name, value)
    return new


def move_transforms(layer: Message) -> None:
    for source in (getattr(layer, name) for name in _SOURCES if layer.HasField(name)):
        for name in filter(source.HasField, _TRANSFORMS):
            setattr(layer.transform_param, name, getattr(source, name))
            source.ClearField(name)


def input_layer(net: Message) -> Message:
    """The layer that the net's `input` fields stand for."""
    shapes = list(net.input_shape) or [{"dim": net.input_dim[at : at + 4]} for at in range(0, len(net.input_dim), 4)]
    if len(net.input_dim) % 4 or len(shapes) not in (0, len(net.input)):
        raise OperandError(f"the inputs {list(net.input)} need one input_shape or four input_dim each")
    return pb.LayerParameter(name="input", type="Input", top=net.input, input_param={"shape": shapes})
