"""The protobuf messages of saved programs and parameters, for scripts that read those files themselves."""

from headrace.fluid.proto import framework_pb2
