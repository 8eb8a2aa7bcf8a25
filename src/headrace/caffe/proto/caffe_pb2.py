"""What protoc makes of caffe.proto, with the messages of the common forks."""

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from headrace.program.caffe.schema import TEST, TRAIN, pb

__all__ = ["DESCRIPTOR", "TEST", "TRAIN", "Phase", *vars(pb)]

DESCRIPTOR = pb.NetParameter.DESCRIPTOR.file
Phase = EnumTypeWrapper(DESCRIPTOR.enum_types_by_name["Phase"])

globals().update(vars(pb))
for _message in vars(pb).values():
    _message.__module__ = __name__  # which is where pickle looks
