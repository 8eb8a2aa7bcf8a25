"""Names in pickles that were written on a GPU."""

from headrace.graph.core import Array


class CudaNdarrayType:
    """Only its `broadcastable` is read."""


def CudaNdarray_unpickler(npa: Array) -> Array:
    return npa
