"""The solvers: the loop of training, with its tests, logs and snapshots."""

import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from headrace.caffe import snapshots, solver_settings
from headrace.caffe.blobs import FLOAT
from headrace.caffe.logs import logger, report
from headrace.caffe.net import Net
from headrace.caffe.passes import PassWriter
from headrace.caffe.scoring import Scores, outputs_of, score_lines
from headrace.caffe.settings import set_random_seed
from headrace.caffe.signals import Requests
from headrace.caffe.updates import POLICIES, RULES, Updater, steps_down
from headrace.errors import Origin, blame
from headrace.program.caffe.prototxt import FilePath, read_solver
from headrace.program.caffe.schema import Message


class Solver:
    """`param` is its definition, in which `base_lr` and what times tests, logs and snapshots may be changed."""

    _type: str

    def __init__(self, path: FilePath) -> None:
        self._build(read_solver(path), os.fspath(path))

    def _build(self, given: Message, file: str, shows_blobs: bool = True) -> None:
        """With `shows_blobs`, each call leaves all blobs and diffs as Caffe would."""
        logger.info("Initializing solver from parameters: \n%s", given)
        self.param, self._file, self._shows_blobs = given, file, shows_blobs
        if given.snapshot:
            snapshots.require_writable(given, file)
        if given.random_seed >= 0:
            set_random_seed(given.random_seed)
        weights = [path.strip() for paths in given.weights for path in paths.split(",")]
        for path in weights:
            logger.info("Finetuning from %s", path)
        with blame(Origin(file), "the solver"):
            solver_settings.check(given, self._type)
            self.net = Net._of(solver_settings.train_net(given, file), weights)
            self.test_nets = [Net._of(text, weights) for text in solver_settings.test_nets(given, file)]
        logger.info("Solver scaffolding done.")
        self.iter = 0
        self._updater = Updater(given, RULES[self._type], self.net._wiring.weights)
        self._callbacks: list[tuple[Callable[[], object], Callable[[], object]]] = []
        self._losses: deque[float] = deque(maxlen=given.average_loss)
        self._requests = Requests()
        self._last_display = (0, time.perf_counter())

    @property
    def lr(self) -> float:
        if not self.param.lr_policy:
            raise Origin(self._file).error(f"the solver needs an lr_policy: one of {', '.join(POLICIES)}")
        return float(self.param.base_lr * POLICIES[self.param.lr_policy](self.param, self.iter))

    def step(self, iters: int) -> None:
        """Train for so many iterations, with the tests and snapshots that fall due."""
        given, end = self.param, self.iter + iters
        self._losses.clear()
        self._last_display = (self._last_display[0], time.perf_counter())
        is_edited = self.net._runner.has_edited_seeds()
        while self.iter < end and not self._requests.stop:
            if self._is_due(given.test_interval) and (self.iter or given.test_initialization):
                self._test_all()
                if self._requests.stop:
                    break
            self._iterate(shows_blobs=is_edited or (self._shows_blobs and self.iter == end - 1))
            if self._requests.take_snapshot() | self._is_due(given.snapshot):
                self.snapshot()

    def solve(self, resume_file: FilePath | None = None) -> None:
        """Train up to `max_iter`. Ctrl-C ends the iteration, takes a snapshot and then raises KeyboardInterrupt."""
        given = self.param
        logger.info("Solving %s", self.net.name)
        logger.info("Learning Rate Policy: %s", given.lr_policy)
        if given.snapshot_after_train:
            snapshots.require_writable(given, self._file)
        if resume_file is not None:
            logger.info("Restoring previous solver status from %s", resume_file)
            self.restore(resume_file)
        with self._requests.stopping_on_ctrl_c():
            self.step(given.max_iter - self.iter)
            if given.snapshot_after_train and not self._is_due(given.snapshot):
                self.snapshot()
            if self._requests.stop:
                logger.info("Optimization stopped early.")
                return
        if self._is_due(given.display):
            self._losses.append(self.net._whole_forward(self._shows_blobs))
            report("solver.cpp:310", f"Iteration {self.iter}, loss = {np.mean(self._losses):g}")
        if self._is_due(given.test_interval):
            self._test_all()
        logger.info("Optimization Done.")

    def apply_update(self) -> None:
        """Update the weights from their diffs, and count an iteration."""
        self._set_rate()
        self._update_from_diffs(shows_changes=True)
        self._count_iteration()

    def snapshot(self) -> None:
        snapshots.take(self.param, self.net, self._updater.history, self.iter)

    def restore(self, state_file: FilePath) -> None:
        self.iter = snapshots.restore(state_file, self.net, self._updater.history)
        self._last_display = (self.iter, time.perf_counter())

    def share_weights(self, net: Net) -> None:
        net.share_with(self.net)

    def add_callback(self, on_start: Callable[[], object], on_gradients_ready: Callable[[], object]) -> None:
        """They are called at the start of each iteration, and before its update."""
        self._callbacks.append((on_start, on_gradients_ready))

    def _is_due(self, interval: int) -> bool:
        return interval > 0 and self.iter % interval == 0

    def _iterate(self, shows_blobs: bool) -> None:
        given, net, runner = self.param, self.net, self.net._runner
        is_displayed = self._is_due(given.display)
        net._logs_values = is_displayed and given.debug_info
        is_watched = shows_blobs or self._callbacks or net._callbacks or net._logs_values or given.snapshot_diff
        is_fused = runner.is_fusible and not is_watched
        is_one_step = is_fused and given.iter_size == 1
        if not is_one_step:
            net.clear_param_diffs()
        for on_start, _ in self._callbacks:
            on_start()
        self._set_rate()
        loss = 0.0
        for _ in range(given.iter_size):
            if is_fused:
                finish = self._updater.write_after_backward if is_one_step else PassWriter.accumulate
                runner.forward_and_backward(("train", is_one_step), finish)
                loss += runner.loss()
            else:
                loss += net._whole_forward(keeps_all=True)
                net._backward(len(net.layers) - 1, 0)
        self._losses.append(loss / given.iter_size)
        if is_displayed:
            self._display()
        for _, on_gradients_ready in self._callbacks:
            on_gradients_ready()
        if not is_one_step:
            self._update_from_diffs(shows_changes=not is_fused)
        self._count_iteration()

    def _set_rate(self) -> None:
        self._updater.rate.put(np.array([self.lr * RULES[self._type].correction(self.param, self.iter + 1)], FLOAT))

    def _update_from_diffs(self, shows_changes: bool) -> None:
        write = partial(self._updater.write_from_diffs, shows_changes=shows_changes)
        self.net._runner.run(("update", shows_changes), write)

    def _count_iteration(self) -> None:
        given = self.param
        if given.lr_policy == "multistep" and self.iter in given.stepvalue:
            report(
                "sgd_solver.cpp:46", f"MultiStep Status: Iteration {self.iter}, step = {steps_down(given, self.iter)}"
            )
        if self._is_due(given.display):
            report("sgd_solver.cpp:105", f"Iteration {self.iter}, lr = {self.lr:g}")
        if 0 <= given.clip_gradients < (norm := self._updater.norm.peek().item()):
            excess = f"(L2 norm {norm:g} > {given.clip_gradients:g}) by scale factor {given.clip_gradients / norm:g}"
            report("sgd_solver.cpp:92", f"Gradient clipping: scaling down gradients {excess}")
        self.iter += 1

    def _display(self) -> None:
        (then, began), now = self._last_display, time.perf_counter()
        pace = f"{(self.iter - then) / (now - began or 1):g} iter/s, {now - began:g}s/{self.param.display} iters"
        report("solver.cpp:218", f"Iteration {self.iter} ({pace}), loss = {np.mean(self._losses):g}")
        self._last_display = (self.iter, now)
        for number, line in enumerate(score_lines(self.net, outputs_of(self.net))):
            report("solver.cpp:237", f"    Train net output #{number}: {line}")

    def _test_all(self) -> None:
        for number, (net, count) in enumerate(zip(self.test_nets, self.param.test_iter)):
            report("solver.cpp:330", f"Iteration {self.iter}, Testing net (#{number})")
            net.share_with(self.net)
            net._logs_values = self.param.debug_info
            scores = Scores(net)
            for _ in range(count):
                if self._requests.take_snapshot():
                    self.snapshot()
                if self._requests.stop:
                    logger.info("Test interrupted.")
                    return
                scores.add_batch(self._shows_blobs)
            if self.param.test_compute_loss:
                report("solver.cpp:383", f"Test loss: {scores.loss:g}")
            for position, line in enumerate(scores.lines()):
                report("solver.cpp:397", f"    Test net output #{position}: {line}")


class SGDSolver(Solver):
    _type = "SGD"


class NesterovSolver(SGDSolver):
    _type = "Nesterov"


class AdaGradSolver(SGDSolver):
    _type = "AdaGrad"


class RMSPropSolver(SGDSolver):
    _type = "RMSProp"


class AdaDeltaSolver(SGDSolver):
    _type = "AdaDelta"


class AdamSolver(SGDSolver):
    _type = "Adam"


def get_solver(path: FilePath) -> Solver:
    """The solver of the type that the file names."""
    return solver_of(read_solver(path), os.fspath(path))


def solver_of(given: Message, file: str, shows_blobs: bool = True) -> Solver:
    with blame(Origin(file), "the solver"):
        name = solver_settings.solver_type(given)
    kinds: list[type[Solver]] = [SGDSolver, *SGDSolver.__subclasses__()]
    kind = next(each for each in kinds if each._type == name)
    solver = kind.__new__(kind)
    solver._build(given, file, shows_blobs)
    return solver
