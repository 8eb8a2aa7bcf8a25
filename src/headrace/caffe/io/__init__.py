"""`caffe.io`: images, their preparation for a net, and arrays as protobuf messages."""

from headrace.caffe.io.images import load_image, oversample, resize_image
from headrace.caffe.io.messages import (
    array_to_blobproto,
    array_to_datum,
    arraylist_to_blobprotovector_str,
    blobproto_to_array,
    blobprotovector_str_to_arraylist,
    datum_to_array,
)
from headrace.caffe.io.transformer import Transformer
from headrace.caffe.proto import caffe_pb2  # scripts write caffe.io.caffe_pb2.BlobProto()
