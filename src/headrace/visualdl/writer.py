"""LogWriter: the calls of both of VisualDL's generations."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from headrace.errors import user_line
from headrace.files import PathName, as_path, is_url, path_text
from headrace.visualdl import arguments, curves, pictures, projector, summaries
from headrace.visualdl.components import (
    AudioWriter,
    EmbeddingWriter,
    HistogramWriter,
    ImageWriter,
    ScalarWriter,
    TextWriter,
)
from headrace.visualdl.events import Run, proto, safe_name


class LogWriter:
    """Logs to a folder that `tensorboard --logdir` shows. A record is in its file when the call returns.

    So `max_queue`, `flush_secs` and `sync_cycle` have no effect. Nor has `display_name`: a run has its folder's name.
    """

    def __init__(
        self,
        logdir: PathName | None = None,
        comment: str | int = "",
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        write_to_disk: bool = True,
        display_name: str = "",
        file_name: str = "",
        *,
        dir: PathName | None = None,
        sync_cycle: int | None = None,
    ) -> None:
        proto("event")  # a missing library is better found now than after an epoch
        if isinstance(comment, Real):  # the second argument of VisualDL 1
            comment, sync_cycle = "", int(comment)
        self._logdir = _folder(_either(logdir=logdir, dir=dir), arguments.text("comment", comment))
        self.sync_cycle = sync_cycle
        name = os.path.basename(arguments.text("file_name", file_name))
        ending = name + arguments.text("filename_suffix", filename_suffix)
        suffix = f".{safe_name(ending.lstrip('.'))}" if ending else ""
        self._root = self._run = Run(as_path(self._logdir).absolute(), suffix, bool(write_to_disk))
        if write_to_disk:
            try:
                self._root.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise user_line().error(f"cannot make the log folder {self._logdir}: {error.strerror}") from None

    @property
    def logdir(self) -> str:
        return self._logdir

    dir = logdir

    @property
    def file_name(self) -> str:
        """The path of the event file, which appears with the first record."""
        return str(self._run.path)

    def flush(self) -> None:
        """Has no effect: nothing is held back."""

    save = close = flush

    def __enter__(self) -> LogWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self._run = self._root

    # VisualDL 2. A `walltime` is in milliseconds.

    def add_scalar(self, tag: str, value: Any, step: int, walltime: float | None = None) -> None:
        self._run.add(summaries.scalar(tag, value), step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], step: int, walltime: float | None = None
    ) -> None:
        """Each key is a run, since that is how TensorBoard puts several lines in a chart."""
        if not isinstance(tag_scalar_dict, Mapping):
            raise arguments.misfit("tag_scalar_dict", "a dictionary", tag_scalar_dict)
        lines = {
            arguments.label("a key of tag_scalar_dict", key): summaries.scalar(main_tag, value)
            for key, value in tag_scalar_dict.items()
        }
        for key, summary in lines.items():
            self._run.inner(key).add(summary, step, walltime)

    def add_histogram(self, tag: str, values: Any, step: int, walltime: float | None = None, buckets: int = 10) -> None:
        if (summary := summaries.histogram(tag, values, buckets)) is not None:
            self._run.add(summary, step, walltime)

    def add_text(self, tag: str, text_string: str, step: int | None = None, walltime: float | None = None) -> None:
        summary = summaries.text(tag, text_string)
        self._run.add(summary, self._run.text_step(summary.tag, step), walltime)

    def add_image(self, tag: str, img: Any, step: int, walltime: float | None = None, dataformats: str = "HWC") -> None:
        self._run.add(summaries.image(tag, pictures.from_array(img, dataformats)), step, walltime)

    def add_image_matrix(
        self,
        tag: str,
        imgs: Any,
        step: int,
        rows: int = -1,
        scale: float = 1.0,
        walltime: float | None = None,
        dataformats: str = "HWC",
    ) -> None:
        self._run.add(summaries.image(tag, pictures.matrix(imgs, rows, scale, dataformats)), step, walltime)

    def add_figure(self, tag: str, figure: Any, step: int, walltime: float | None = None) -> None:
        """Draw a matplotlib figure, and close it."""
        self._run.add(summaries.image(tag, pictures.from_figure(figure)), step, walltime)

    def add_audio(
        self, tag: str, audio_array: Any, step: int, sample_rate: int = 8000, walltime: float | None = None
    ) -> None:
        self._run.add(summaries.waveform(tag, audio_array, sample_rate), step, walltime)

    def add_embeddings(
        self,
        tag: str,
        mat: Any = None,
        metadata: Any = None,
        metadata_header: Any = None,
        walltime: float | None = None,
        labels: Any = None,
        hot_vectors: Any = None,
        labels_meta: Any = None,
    ) -> None:
        """The last three are older names. `walltime` has no effect: the projector shows no times."""
        vectors, columns = _either(mat=mat, hot_vectors=hot_vectors), _either(metadata=metadata, labels=labels)
        header = _either(metadata_header=metadata_header, labels_meta=labels_meta)
        projector.add(self._run, tag, vectors, columns, header)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        step: int,
        num_thresholds: int = 10,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        rows = curves.precision_and_recall(curves.count(labels, predictions, num_thresholds, weights))
        self._run.add(summaries.pr_curve(tag, rows), step, walltime)

    def add_roc_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        step: int,
        num_thresholds: int = 10,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log an image of the curve, and its area as the scalar `tag/auc`."""
        drawing, area = curves.roc(curves.count(labels, predictions, num_thresholds, weights))
        image = summaries.image(tag, drawing)
        self._run.add(image, step, walltime)
        self._run.add(summaries.scalar(f"{image.tag}/auc", area), step, walltime)

    def add_hparams(
        self, hparams_dict: Mapping[str, Any], metrics_list: Sequence[str], walltime: float | None = None
    ) -> None:
        """`metrics_list` has no effect: every scalar of the run is offered as a metric."""
        if not isinstance(metrics_list, list | tuple):
            raise arguments.misfit("metrics_list", "a list of the tags of scalars", metrics_list)
        self._run.add(summaries.hparams(hparams_dict), 0, walltime)

    def add_graph(self, model: Any, input_spec: None = None, verbose: bool = False) -> None:
        """Draw a Program, or the Fluid model that is saved at a path."""
        from headrace.visualdl import graphs  # which brings all of Fluid

        if input_spec is not None:
            raise user_line().error("add_graph takes no input_spec: a Program declares its own inputs")
        program = graphs.program_of(model)
        self._run.add_graph(graphs.graph_def(program))
        if verbose:
            operators = sum(len(block.ops) for block in program.blocks)
            print(f"operators: {operators}, variables: {sum(len(block.vars) for block in program.blocks)}")

    def add_meta(
        self, tag: str = "meta_data_tag", display_name: str = "", step: int = 0, walltime: float | None = None
    ) -> None:
        """Has no effect: a run has its folder's name."""

    # VisualDL 1.

    def mode(self, mode: str) -> LogWriter:
        """Turn this writer to the run of that name, until the end of a `with` block."""
        self._run = self._root if mode == "default" else self._root.inner(arguments.label("mode", mode))
        return self

    def as_mode(self, mode: str) -> LogWriter:
        """Another writer, for the run of that name."""
        return copy.copy(self).mode(mode)

    def scalar(self, tag: str, type: str = "float") -> ScalarWriter:
        _check_type(type)
        return ScalarWriter(self._run, tag)

    def histogram(self, tag: str, num_buckets: int, type: str = "float") -> HistogramWriter:
        _check_type(type)
        return HistogramWriter(self._run, tag, num_buckets)

    def image(self, tag: str, num_samples: int, step_cycle: int = 1) -> ImageWriter:
        return ImageWriter(self._run, tag, num_samples, step_cycle)

    def audio(self, tag: str, num_samples: int, step_cycle: int = 1) -> AudioWriter:
        return AudioWriter(self._run, tag, num_samples, step_cycle)

    def text(self, tag: str) -> TextWriter:
        return TextWriter(self._run, tag)

    def embedding(self) -> EmbeddingWriter:
        return EmbeddingWriter(self._run, "embedding")


def _either(**names: Any) -> Any:
    """The value of an argument that has two names."""
    given = [value for value in names.values() if value is not None]
    if len(given) > 1:
        raise user_line().error(f"{' and '.join(names)} are names of one argument: give only one")
    return given[0] if given else None


def _folder(logdir: Any, comment: str) -> str:
    if logdir is None or logdir == "":
        return os.path.join("runs", safe_name(time.strftime("%b%d_%H-%M-%S") + (comment and f".{comment}")))
    if not isinstance(logdir, str | bytes | os.PathLike) or is_url(logdir):
        raise arguments.misfit("logdir", "the path of a local folder", logdir)
    return path_text(logdir)


def _check_type(type: str) -> None:
    if type not in ("float", "double", "int"):
        raise arguments.misfit("type", "'float', 'double' or 'int'", type)
