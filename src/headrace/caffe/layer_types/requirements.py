"""What several types of layer require of their bottoms."""

from collections.abc import Sequence

from headrace.caffe.emitting import Tensor
from headrace.graph import require


def require_images(x: Tensor) -> None:
    require(x.rank == 4, f"needs 4 axes (num, channels, height, width), got {x.name} {list(x.shape)}")


def require_alike(bottoms: Sequence[Tensor]) -> None:
    found = " and ".join(f"{x.name} {list(x.shape)}" for x in bottoms)
    require(len({x.shape for x in bottoms}) == 1, f"needs bottoms of one shape, got {found}")
