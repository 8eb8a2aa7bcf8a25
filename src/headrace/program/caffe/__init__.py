"""Caffe's files: nets and solvers as text, and weights and snapshots as protobuf or HDF5."""
