"""Curves of training, for a notebook or a file."""

import io
import os
import sys
from pathlib import Path
from typing import Any

from headrace.errors import user_line
from headrace.extras import library
from headrace.files import atomic_write

__all__ = ["PlotData", "Ploter"]


class PlotData:
    """The points of one curve."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.step: list[Any] = []
        self.value: list[Any] = []

    def append(self, step: Any, value: Any) -> None:
        self.step += [step]
        self.value += [value]


class Ploter:
    """A curve for each of the titles given. With DISABLE_PLOT=True in the environment, nothing is drawn.

    Unlike Fluid, it does not need IPython: outside a notebook, `plot()` with no path has nowhere to draw, and returns.
    """

    def __init__(self, *args: str) -> None:
        self.__plot_data__ = {title: PlotData() for title in args}
        self._disabled = os.environ.get("DISABLE_PLOT") == "True"

    def append(self, title: str, step: Any, value: Any) -> None:
        if title not in self.__plot_data__:
            raise user_line().error(f"{title!r} is not one of the titles {list(self.__plot_data__)}")
        self.__plot_data__[title].append(step, value)

    def reset(self) -> None:
        for curve in self.__plot_data__.values():
            curve.reset()

    def plot(self, path: str | None = None) -> None:
        """Save the curves in the image file `path`, or else show them in place of the notebook cell's output."""
        notebook = sys.modules.get("IPython.display")
        if self._disabled:
            return
        if path is not None:
            target = Path(path if Path(path).suffix else f"{path}.png")
            with atomic_write(target) as file:
                self._figure().savefig(file, format=target.suffix[1:])
        elif notebook is not None:
            self._figure().savefig(picture := io.BytesIO(), format="png")
            notebook.display(notebook.Image(picture.getvalue()), clear=True)

    def _figure(self) -> Any:
        figure = library("matplotlib.figure").Figure()
        axes = figure.add_subplot()
        for title, curve in self.__plot_data__.items():
            if curve.step:
                axes.plot(curve.step, curve.value, label=title)
                axes.legend(loc="upper left")
        return figure
