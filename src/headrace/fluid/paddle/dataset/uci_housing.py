"""House prices in Boston. A sample is 13 features, centred and divided by their range, and the price; all float64."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from headrace.extras import library
from headrace.files import atomic_write
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.dataset import archives, common
from headrace.fluid.paddle.reader.decorator import Reader
from headrace.runtime.scope import Array

__all__ = ["feature_names", "fetch", "predict_reader", "test", "train"]

URL, MD5 = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data", "d4accdce7a25600298819f8e28e8d593"

feature_names = ["CRIM", "ZN", "INDUS", "CHAS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "B", "LSTAT"]


@cache
def _parts(path: str) -> list[Array]:
    """The rows for training, which are the first four fifths, and those for testing."""
    with archives.reading(path):
        table = np.array(Path(path).read_text("utf-8-sig").split(), np.float64).reshape(-1, len(feature_names) + 1)
        features = table[:, :-1]
        ranges = np.ptp(features, axis=0)
    features -= features.mean(axis=0)
    features /= np.where(ranges == 0, 1, ranges)
    with suppress(ImportError, OSError):
        _draw(ranges)
    return np.split(table, [int(len(table) * 0.8)])


def _draw(ranges: Array) -> None:
    """Scripts save their own plots in the folder that this makes."""
    figure = library("matplotlib.figure").Figure(figsize=(10, 6))
    figure.add_subplot(title="Range of each feature").bar(feature_names, ranges)
    Path("image").mkdir(exist_ok=True)
    with atomic_write(Path("image", "ranges.png")) as file:
        figure.savefig(file, format="png", dpi=48)


def _reader(part: int) -> Reader:
    rows = _parts(fetch())[part]
    return lambda: ((row[:-1], row[-1:]) for row in rows)


def train() -> Reader:
    """As in Fluid, the first use also draws the features' ranges in image/ranges.png, if matplotlib is installed."""
    return _reader(0)


def test() -> Reader:
    return _reader(1)


def predict_reader() -> tuple[Array]:
    """The features of the first test sample."""
    return (_parts(fetch())[1][0, :-1],)


def fetch() -> str:
    return common.download(URL, "uci_housing", MD5)


__getattr__ = missing_names("paddle.dataset.uci_housing")
