"""Averaging a net's outputs over batches, and the lines that report them."""

from collections.abc import Iterator, Mapping

from headrace.caffe.logs import report
from headrace.caffe.net import Net
from headrace.runtime.scope import Array


def outputs_of(net: Net) -> dict[str, Array]:
    return {name: net.blobs[name]._data.peek().ravel() for name in net.outputs}


def score_lines(net: Net, outputs: Mapping[str, Array]) -> Iterator[str]:
    for name, values in outputs.items():
        weight = net.blob_loss_weights[name]
        for value in values.tolist():
            yield f"{name} = {value:g}" + (f" (* {weight:g} = {weight * value:g} loss)" if weight else "")


class Scores:
    def __init__(self, net: Net) -> None:
        self._net, self._losses = net, list[float]()
        self._totals: dict[str, tuple[Array, int]] = {}

    def add_batch(self, keeps_all: bool) -> None:
        """An output whose size varies is averaged since it last changed."""
        self._losses.append(self._net._whole_forward(keeps_all))
        for name, values in outputs_of(self._net).items():
            total, count = self._totals.get(name, (values, 0))
            is_continued = count and total.shape == values.shape
            self._totals[name] = (total + values, count + 1) if is_continued else (values.astype(float), 1)

    @property
    def loss(self) -> float:
        return sum(self._losses) / max(len(self._losses), 1)

    def lines(self) -> Iterator[str]:
        return score_lines(self._net, {name: total / count for name, (total, count) in self._totals.items()})


def log_scores(net: Net, batches: int) -> None:
    """What `caffe test` does."""
    report("caffe.cpp:290", f"Running for {batches} iterations.")
    scores = Scores(net)
    for batch in range(batches):
        scores.add_batch(keeps_all=False)
        for name, values in outputs_of(net).items():
            for value in values.tolist():
                report("caffe.cpp:313", f"Batch {batch}, {name} = {value:g}")
    report("caffe.cpp:318", f"Loss: {scores.loss:g}")
    for line in scores.lines():
        report("caffe.cpp:330", line)
