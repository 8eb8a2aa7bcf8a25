"""What `caffe time` does. Layers are fused, so a kernel's time goes to the layer that does most of its work."""

import time
from collections import Counter
from collections.abc import Callable

from headrace.caffe.logs import logger
from headrace.caffe.net import Net
from headrace.caffe.passes import PassWriter
from headrace.runtime.profiling import Profile


def log_times(net: Net, iterations: int) -> None:
    """The backward pass is not apart from the forward one, so its time is that of both less that of the forward."""

    def forward() -> float:
        return net._whole_forward(keeps_all=False)

    def both() -> None:
        if net._runner.is_fusible and any(node.needs_backward and node.weights for node in net._nodes):
            net._runner.forward_and_backward("timing", PassWriter.accumulate)
        else:
            net._whole_forward(keeps_all=any(node.needs_backward for node in net._nodes))
            net._backward(len(net.layers) - 1, 0)

    logger.info("Performing Forward")
    logger.info("Initial loss: %g", forward())
    logger.info("Performing Backward")
    both()
    logger.info("*** Benchmark begins ***")
    logger.info("Testing for %d iterations.", iterations)
    total = 0.0
    for number in range(1, iterations + 1):
        total += (elapsed := _milliseconds(both))
        logger.info("Iteration: %d forward-backward time: %g ms.", number, elapsed)
    forward_time = min(sum(_milliseconds(forward) for _ in range(iterations)), total) / iterations
    backward_time = total / iterations - forward_time
    forward_shares, backward_shares = _shares(forward, is_backward=False), _shares(both, is_backward=True)
    logger.info("Average time per layer: ")
    for node in net._nodes:
        line = None if node.is_inserted else node.origin.line
        logger.info("%10s\tforward: %g ms.", node.spec.name, forward_shares.get(line, 0) * forward_time)
        logger.info("%10s\tbackward: %g ms.", node.spec.name, backward_shares.get(line, 0) * backward_time)
    logger.info("Average Forward pass: %g ms.", forward_time)
    logger.info("Average Backward pass: %g ms.", backward_time)
    logger.info("Average Forward-Backward: %g ms.", total / iterations)
    logger.info("Total Time: %g ms.", total)
    logger.info("*** Benchmark ends ***")


def _milliseconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return (time.perf_counter() - began) * 1000


def _shares(run: Callable[[], object], is_backward: bool) -> dict[int | None, float]:
    """Of the kernels' time, by the line of the prototxt."""
    with Profile() as profile:
        for _ in range(3):
            run()
    seconds: Counter[int | None] = Counter()
    for row in profile.rows():
        if row.origin is not None and row.origin.line and row.name.endswith("_grad") == is_backward:
            seconds[row.origin.line] += row.seconds  # type: ignore[assignment]
    return {line: each / seconds.total() for line, each in seconds.items()}
