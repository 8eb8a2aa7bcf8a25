"""The protobuf messages of Caffe."""

from headrace.caffe.proto import caffe_pb2
