"""The epochs of a run, with its checkpoints, logs and saved models."""

import json
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from headrace import fluid
from headrace.distributed.settings import CHECKPOINT_EVERY
from headrace.errors import user_line
from headrace.fluid import Program, Variable
from headrace.models import programs
from headrace.models.data.batches import shuffled_batches
from headrace.models.progress import Bar, say, say_progress
from headrace.models.recipe import MAIN, Feed, Metrics, Recipe
from headrace.models.records import Record, write_record
from headrace.models.roles import Role
from headrace.models.runs import saved_models
from headrace.models.search import Index, Searches
from headrace.program.desc import VarType
from headrace.visualdl import LogWriter

CHECKPOINTS = "checkpoints"

_EVALUATIONS = 4
_STEPS_BETWEEN_POINTS = 20
_FEEDS_AHEAD = 4
_HISTOGRAM_VALUES = 20_000


class Loop:
    """Only the first trainer writes anything but checkpoints."""

    def __init__(self, recipe: Recipe[Any], role: Role, folder: Path, record: Record, began: float) -> None:
        self._recipe, self._role, self._folder, self._record = recipe, role, folder, record
        self._began = began - record.seconds
        self._graphs = {name: programs.inference_program(build) for name, build in recipe.graphs().items()}

    def run(self, program: Program, loss_and_rate: list[Variable], training: list[Any], testing: list[Any]) -> None:
        recipe, every = self._recipe, os.environ.get(CHECKPOINT_EVERY, "").strip() or "1m"
        self._checkpoints = checkpoints = fluid.Checkpoints(self._folder / CHECKPOINTS, program, every, keep=2)
        with ExitStack() as stack:
            if self._role.is_first:
                self._log = stack.enter_context(LogWriter(str(self._folder / "logs")))
                self._log.add_graph(self._graphs[MAIN])
                self._log.add_text("settings", json.dumps(self._record.settings, indent=1), 0)
            for epoch in checkpoints.epochs(recipe.epochs):
                loss = self._epoch(epoch, program, loss_and_rate, training)
                if self._role.is_first:
                    self._conclude(epoch + 1, loss, training, testing)
                checkpoints.save(losses=[0.0, 0])
            if self._role.is_first and not self._record.is_finished:  # there were no epochs to run
                self._save(recipe.epochs, training, testing)
                write_record(self._folder, self._record)

    def _epoch(self, epoch: int, program: Program, loss_and_rate: list[Variable], examples: list[Any]) -> float:
        recipe, role, checkpoints = self._recipe, self._role, self._checkpoints
        order = np.random.default_rng([recipe.seed, epoch])
        batches = shuffled_batches(examples, recipe.batch_size, order, recipe.padded_length)

        def feed(at: int) -> Feed:
            random = np.random.default_rng([recipe.seed, epoch, at, role.index])
            return recipe.training_feed(batches[at][role.index :: role.trainers], random)

        bar = Bar(f"epoch {epoch + 1} of {recipe.epochs}", len(batches), role.is_first)
        with bar, _made_ahead(feed, len(batches)) as feed_for:
            for at in checkpoints.batches(range(len(batches))):
                loss, rate = (
                    np.asarray(each).item() for each in role.executor.run(program, feed_for(at), loss_and_rate)
                )
                if not math.isfinite(loss):
                    raise user_line().error(
                        f"the loss is {loss} at step {checkpoints.step + 1}", "lower --learning-rate, in a new run"
                    )
                total, count = checkpoints.extra.get("losses", [0.0, 0])
                checkpoints.extra["losses"] = [total + loss, count + 1]
                bar.show(at + 1, f"loss {(total + loss) / (count + 1):.4f}")
                if role.is_first and checkpoints.step % _STEPS_BETWEEN_POINTS == 0:
                    self._log.add_scalar("train/loss", loss, checkpoints.step)
                    self._log.add_scalar("train/learning_rate", rate, checkpoints.step)
        total, count = checkpoints.extra.get("losses", [0.0, 0])
        return float(total / max(count, 1))

    def _conclude(self, done: int, loss: float, training: list[Any], testing: list[Any]) -> None:
        record, epochs = self._record, self._recipe.epochs
        is_due = done == epochs or done % math.ceil(epochs / _EVALUATIONS) == 0
        figures = {"loss": loss} | (self._save(done, training, testing) if is_due else {})
        record.history = [each for each in record.history if each["epoch"] < done] + [{"epoch": done} | figures]
        record.seconds = round(time.monotonic() - self._began, 1)
        write_record(self._folder, record)
        shown = "  ".join(f"{name} {value:.4f}" for name, value in figures.items() if value is not None)
        say_progress(f"epoch {done} of {epochs}, at {record.seconds:.0f} s:  {shown}")

    def _save(self, done: int, training: list[Any], testing: list[Any]) -> Metrics:
        """The metrics are those of the files, as a server would load them."""
        recipe, step = self._recipe, self._checkpoints.step
        for name, program in self._graphs.items():
            programs.save(program, self._folder / name)
        models = saved_models(recipe, self._folder)
        metrics = recipe.evaluate(models, testing) if testing else {}
        if isinstance(recipe, Searches) and done == recipe.epochs and training:
            if Index.is_users(self._folder):
                say("the corpus that you indexed needs `headrace index` again, for the new model")
            else:
                recipe.index_of(models, recipe.documents(training + testing)).write(self._folder, done, is_users=False)
        self._record.epochs_done, self._record.metrics = done, metrics
        for name, value in metrics.items():
            if value is not None:
                self._log.add_scalar(f"held_out/{name}", value, step)
        for var in self._graphs[MAIN].list_vars():
            if var.persistable and var.type == VarType.LOD_TENSOR and len(var.shape) > 1:
                values = np.array(fluid.global_scope().var(var.name).get_tensor()).ravel()
                some = values[:: len(values) // _HISTOGRAM_VALUES | 1]
                self._log.add_histogram(f"weights/{var.name}", some, step, buckets=30)
        return metrics


@contextmanager
def _made_ahead(make: Callable[[int], Feed], count: int) -> Iterator[Callable[[int], Feed]]:
    """Asking for one feed has threads begin on the next few."""
    begun: dict[int, Future[Feed]] = {}

    def take(at: int) -> Feed:
        for later in range(at, min(at + _FEEDS_AHEAD, count)):
            if later not in begun:
                begun[later] = pool.submit(make, later)
        return begun.pop(at).result()

    with ThreadPoolExecutor(_FEEDS_AHEAD) as pool:
        yield take
