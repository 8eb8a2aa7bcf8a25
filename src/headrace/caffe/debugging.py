"""What `debug_info` logs."""

import numpy as np

from headrace.caffe.blobs import Buffer
from headrace.caffe.logs import logger
from headrace.caffe.nodes import Node


def log_values(node: Node, direction: str) -> None:
    """The mean magnitude of what a layer has just computed, and of its weights or their diffs."""

    def log(subject: str, buffer: Buffer) -> None:
        values = buffer.peek()
        magnitude = np.abs(values).sum(dtype=np.float64) / max(values.size, 1)
        logger.info("    [%s] Layer %s, %s: %g", direction.title(), node.spec.name, subject, magnitude)

    if direction == "forward":
        for name, top in zip(node.spec.top, node.tops):
            log(f"top blob {name} data", top.blob._data)
        for position, weight in enumerate(node.weights):
            log(f"param blob {weight.spec.name or position} data", weight.blob._data)
    elif node.needs_backward:
        for name, bottom, passes in zip(node.spec.bottom, node.bottoms, node.propagates):
            if passes:
                log(f"bottom blob {name} diff", bottom.blob._diff)
        for position, (weight, learns) in enumerate(zip(node.weights, node.learns)):
            if learns:
                log(f"param blob {position} diff", weight.blob._diff)
