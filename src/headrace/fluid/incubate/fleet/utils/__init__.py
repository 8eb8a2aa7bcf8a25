"""Of the fleets' tools, the client for HDFS."""

from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.incubate.fleet.utils")
