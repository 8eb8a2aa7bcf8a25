"""The API of Caffe 1.0."""
