"""The high-level API of Fluid 0.14 to 1.x: a training loop that reports events."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from headrace.arguments import as_list
from headrace.distributed.job import Job, current_job
from headrace.errors import user_line
from headrace.files import as_path
from headrace.fluid import unique_name
from headrace.fluid.compiler import CompiledProgram
from headrace.fluid.contrib import checkpoints
from headrace.fluid.contrib.checkpoints import CheckpointConfig
from headrace.fluid.data_feeder import DataFeeder
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Program, program_guard
from headrace.fluid.io.inference import save_inference_model
from headrace.fluid.io.variables import PathName, load_persistables, save_persistables
from headrace.fluid.missing import missing_names
from headrace.fluid.paddle.reader.decorator import Reader, check_readers
from headrace.fluid.places import Place
from headrace.fluid.scope import Scope, scope_guard
from headrace.fluid.transpiler import DistributeTranspiler, ring_programs

__all__ = ["BeginEpochEvent", "BeginStepEvent", "CheckpointConfig", "EndEpochEvent", "EndStepEvent", "Trainer"]

FeedOrder = Sequence[str] | Mapping[str, int] | None


@dataclass
class BeginEpochEvent:
    epoch: int


@dataclass
class EndEpochEvent:
    epoch: int


@dataclass
class BeginStepEvent:
    epoch: int
    step: int
    fetch_metrics: bool = True
    """A handler may turn it off, for this step."""


@dataclass
class EndStepEvent:
    epoch: int
    step: int
    metrics: list[Any]
    """The values of what `train_func` returned."""


class Trainer:
    """Builds a model in programs and a scope of its own. `train_func` returns the loss, or a list that starts with it.

    It starts from the variables in `param_path`, if that folder exists, and otherwise from the latest checkpoint.
    Checkpoints are deleted when training ends. With `parallel`, each of CPU_NUM places takes one batch in every step.
    `optimizer` is how the earliest scripts give what `optimizer_func` returns.
    Where PADDLE_TRAINING_ROLE or PADDLE_TRAINER_IPS is set, as by `headrace launch`, it trains with its job's others.

    Unlike Fluid, it numbers the model's names afresh, as Inferencer does, so that a second Trainer in one script saves
    parameters that can be loaded.
    """

    def __init__(
        self,
        train_func: Callable[[], Any],
        optimizer_func: Callable[[], Any] | None = None,
        param_path: PathName | None = None,
        place: Place | None = None,
        parallel: bool = False,
        checkpoint_config: CheckpointConfig | None = None,
        *,
        optimizer: Any = None,
    ) -> None:
        if not isinstance(checkpoint_config, CheckpointConfig | None):
            raise TypeError(f"checkpoint_config must be a CheckpointConfig, got {type(checkpoint_config).__name__}")
        self._job = current_job() if {"PADDLE_TRAINING_ROLE", "PADDLE_TRAINER_IPS"} & os.environ.keys() else Job()
        self.trainer_id = self._job.index
        self._exe = Executor(place)
        self.place, self.parallel, self.checkpoint_cfg = self._exe.place, parallel, checkpoint_config
        self.scope, self.train_program, self.startup_program = Scope(), Program(), Program()
        self._stopping = False
        with self._own_programs(), unique_name.guard():
            outputs = train_func()
            self.train_func_outputs = as_list(outputs)
            self.test_program = self.train_program.clone(for_test=True)
            chosen = optimizer if optimizer_func is None else optimizer_func
            chosen = chosen() if callable(chosen) else chosen
            if not hasattr(chosen, "minimize"):
                raise TypeError(f"optimizer_func must return an optimizer, got {type(chosen).__name__}")
            chosen.minimize(self.train_func_outputs[0])
            self._spread()

            self._exe.run(self.startup_program)
            self._resumes_after = checkpoint_config and checkpoints.restore(checkpoint_config, self.startup_program)
            if param_path and as_path(param_path).is_dir():
                load_persistables(self._exe, param_path, self.startup_program)

    def _spread(self) -> None:
        job = self._job
        if job.servers:
            transpiler = DistributeTranspiler()
            transpiler.transpile(job.index, pservers=job.servers, trainers=job.trainers)
            if job.is_server:
                self.train_program, self.startup_program = transpiler.get_pserver_programs(job.servers[job.index])
        elif job.trainers > 1:
            ring_programs.average_gradients(self.train_program)
            ring_programs.join_at_startup(self.startup_program, self.train_program, job.index, job.trainers, ())

    @contextmanager
    def _own_programs(self) -> Iterator[None]:
        with program_guard(self.train_program, self.startup_program), scope_guard(self.scope):
            yield

    def _feeder(self, feed_order: FeedOrder) -> DataFeeder:
        if feed_order is None:
            feed_order = [var.name for var in self.train_program.list_vars() if var.is_data]
        elif isinstance(feed_order, Mapping):
            if sorted(feed_order.values()) != list(range(len(feed_order))):
                raise user_line().error(f"feed_order must number the fields from 0, each once, got {feed_order}")
            feed_order = sorted(feed_order, key=feed_order.__getitem__)
        return DataFeeder(feed_order, self.place, self.train_program)

    def train(
        self,
        num_epochs: int,
        event_handler: Callable[[Any], Any],
        reader: Reader | None = None,
        feed_order: FeedOrder = None,
    ) -> None:
        """`reader` gives batches of samples, whose fields `feed_order` names: by default, the inputs as declared."""
        if self._job.is_server:
            self._exe.run(self.train_program, scope=self.scope)
            return
        check_readers(reader)  # type: ignore[arg-type]
        feeds = self._feeder(feed_order).decorate_reader(reader, multi_devices=self.parallel)  # type: ignore[arg-type]
        self._stopping = False
        with self._own_programs():
            self._loop(num_epochs, event_handler, feeds)
        if self.checkpoint_cfg and self.trainer_id == 0:
            checkpoints.discard(self.checkpoint_cfg)

    def _loop(self, num_epochs: int, report: Callable[[Any], Any], feeds: Reader) -> None:
        program: Program | CompiledProgram = self.train_program
        if self.parallel:
            program = CompiledProgram(self.train_program).with_data_parallel(self.train_func_outputs[0].name)
        done, self._resumes_after = self._resumes_after or (0, -1), None
        for epoch in range(done[0], num_epochs):
            report(BeginEpochEvent(epoch))
            for step, feed in enumerate(feeds()):
                if self._stopping:
                    return
                if (epoch, step) <= done:
                    continue
                report(begin := BeginStepEvent(epoch, step))
                metrics = self._exe.run(program, feed, self.train_func_outputs if begin.fetch_metrics else [])
                if self.checkpoint_cfg and self.trainer_id == 0:
                    checkpoints.save_if_due(self.checkpoint_cfg, self.train_program, epoch, step)
                report(EndStepEvent(epoch, step, metrics))
            report(EndEpochEvent(epoch))

    def stop(self) -> None:
        """From an event handler: end training before the next step."""
        self._stopping = True

    def test(self, reader: Reader, feed_order: FeedOrder) -> list[Any]:
        """For each of the model's outputs, the mean over the batches of its first row."""
        check_readers(reader)
        rows = []
        for feed in map(self._feeder(feed_order).feed, reader()):
            results = self._exe.run(self.test_program, feed, self.train_func_outputs, scope=self.scope)
            rows.append([result[0] for result in results])
        if not rows:
            raise user_line().error("the reader gave no batches to test on")
        return [sum(column) / len(rows) for column in zip(*rows)]

    def save_params(self, param_path: PathName) -> None:
        """Save the parameters and the optimizer's state, for an Inferencer or another Trainer."""
        with self._own_programs():
            save_persistables(self._exe, param_path)

    def save_inference_model(
        self, param_path: PathName, feeded_var_names: Sequence[str], target_var_indexes: Sequence[int]
    ) -> None:
        """Save a model whose outputs are those at these positions in what `train_func` returned."""
        targets = [self.train_func_outputs[index] for index in target_var_indexes]
        with self._own_programs():
            save_inference_model(param_path, feeded_var_names, targets, self._exe)


__getattr__ = missing_names("paddle.fluid.contrib.trainer")
