"""The solvers: the loop of training, with its tests, logs and snapshots."""

import sys
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from headrace.caffe import snapshots, solver_settings
from headrace.caffe.logs import logger, report
from headrace.caffe.net import Averaging, Net
from headrace.caffe.parallel import master, places
from headrace.caffe.parallel.joining import join_team
from headrace.caffe.parallel.team import Team
from headrace.caffe.passes import PassWriter
from headrace.caffe.recovery import restored_keeper
from headrace.caffe.scoring import Scores, outputs_of, score_lines
from headrace.caffe.settings import set_random_seed, share_seed
from headrace.caffe.shares import reading
from headrace.caffe.signals import Requests
from headrace.caffe.updates import POLICIES, RULES, Updater, steps_down
from headrace.checkpoints.keeper import Keeper
from headrace.errors import Origin, blame, user_line
from headrace.files import path_text
from headrace.program.caffe.prototxt import FilePath, read_solver
from headrace.program.caffe.schema import Message


class Solver:
    """`param` is its definition, in which `base_lr` and what times tests, logs and snapshots may be changed."""

    _type: str

    def __init__(self, path: FilePath) -> None:
        self._build(read_solver(path), path_text(path))
        self._end_script_if_master()

    def _build(self, given: Message, file: str, shows_blobs: bool = True) -> None:
        """With `shows_blobs`, each call leaves all blobs and diffs as Caffe would."""
        self._share, self._is_root, team = places.own_share(), places.is_root(), join_team()
        logger.info("Initializing solver from parameters: \n%s", given)
        self.param, self._file, self._shows_blobs = given, file, shows_blobs
        if given.snapshot and self._is_root:
            snapshots.require_writable(given, file)
        if given.random_seed >= 0:
            set_random_seed(given.random_seed)
        if not team.is_alone:
            share_seed(team.gather)
        weights = [path.strip() for paths in given.weights for path in paths.split(",")]
        for path in weights:
            logger.info("Finetuning from %s", path)
        with blame(Origin(file), "the solver"):
            solver_settings.check(given, self._type)
            with reading(self._share):
                self.net = Net._of(solver_settings.train_net(given, file), weights)
            is_tested = self._is_root or (shows_blobs and places.master_job() is None)  # a script may use them anywhere
            texts = solver_settings.test_nets(given, file) if is_tested else ()
            self.test_nets = [Net._of(text, weights) for text in texts]
        logger.info("Solver scaffolding done.")
        self.iter = 0
        self._updater = Updater(given, RULES[self._type], self.net._wiring.weights)
        self._callbacks: list[tuple[Callable[[], object], Callable[[], object]]] = []
        self._losses: deque[float] = deque(maxlen=given.average_loss)
        self._requests = Requests()
        self._last_display = (0, time.perf_counter())
        self._keeper: Keeper | None = None
        self._join(team)

    def _join(self, team: Team) -> None:
        """A solver that has been alone keeps its history."""
        updater = team.updater(self.param, RULES[self._type], self.net._wiring.weights, self._requests)
        updater.history = self._updater.history
        self._team, self._updater, self._requests.is_shared = team, updater, not team.is_alone
        self._may_differ = True
        """Whether the team's solvers may have other weights, history or iterations."""

    def _follow_root(self) -> None:
        self._team.broadcast(self._updater.shared_state())
        self.iter, self._may_differ = self._team.gather(self.iter)[0], False

    def _start_together(self) -> int:
        """As late as possible, so that it covers what a script has loaded or edited. Gives the iterations restored."""
        if self._may_differ:
            self._follow_root()
        before, self._keeper = self.iter, self._keeper or restored_keeper(self)
        return self.iter - before

    def _serve_if_master(self, requests: Requests) -> bool:
        """Whether this process is a master, whose workers have now finished."""
        if job := places.master_job():
            requests.is_shared = True
            master.serve(job, self.param, RULES[self._type], self.net, requests)
        return job is not None

    def _end_script_if_master(self) -> None:
        """The rest of it is for the workers. A first Ctrl-C leaves them the time for a snapshot."""
        if places.master_job():
            with Requests().stopping_on_ctrl_c():
                self._serve_if_master(Requests())
            sys.exit()

    @property
    def lr(self) -> float:
        if not self.param.lr_policy:
            raise Origin(self._file).error(f"the solver needs an lr_policy: one of {', '.join(POLICIES)}")
        return float(self.param.base_lr * POLICIES[self.param.lr_policy](self.param, self.iter))

    def step(self, iters: int) -> None:
        """Train for so many iterations, with the tests and snapshots that fall due."""
        if (restored := self._start_together()) > 0 and iters > 0:
            iters = -restored % iters  # the script chose to step before it could see them, so only finish their call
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
            self._checkpoint_if_due()

    def solve(self, resume_file: FilePath | None = None) -> None:
        """Train up to `max_iter`. Ctrl-C ends the iteration, takes a snapshot and then raises KeyboardInterrupt."""
        given = self.param
        logger.info("Solving %s", self.net.name)
        logger.info("Learning Rate Policy: %s", given.lr_policy)
        if given.snapshot_after_train and self._is_root:
            snapshots.require_writable(given, self._file)
        if resume_file is not None:
            logger.info("Restoring previous solver status from %s", resume_file)
            self.restore(resume_file)
        self._start_together()
        with self._requests.stopping_on_ctrl_c():
            self.step(given.max_iter - self.iter)
            if given.snapshot_after_train and not self._is_due(given.snapshot):
                self.snapshot()
            # Nobody leaves before the snapshot is written, or alone because of a signal in the last iteration.
            self._requests.grant(any(self._team.gather(self._requests.wishes_stop)))
            if self._requests.stop:
                logger.info("Optimization stopped early.")
                return
        if self._is_due(given.display):
            self._losses.append(self.net._whole_forward(self._shows_blobs))
            loss, _ = self._team.means(float(np.mean(self._losses)), {})
            report("solver.cpp:310", f"Iteration {self.iter}, loss = {loss:g}")
        if self._is_due(given.test_interval):
            self._test_all()
        logger.info("Optimization Done.")

    def apply_update(self) -> None:
        """Update the weights from their diffs, and count an iteration."""
        is_first = self._keeper is None
        self._start_together()
        if is_first and self._keeper is not None and self._keeper.has_restored:
            return  # the diffs are those of the weights that the checkpoint has replaced
        self._begin_update()
        self._updater.apply(self.net._runner, shows_changes=True)
        self._count_iteration()
        self._checkpoint_if_due()

    def snapshot(self) -> None:
        """Of several solvers, only the first writes one."""
        if self._is_root:
            self._updater.gather_history()
            snapshots.take(self.param, self.net, self._updater.history, self.iter)

    def restore(self, state_file: FilePath) -> None:
        self.iter = snapshots.restore(state_file, self.net, self._updater.history)
        self._last_display, self._may_differ = (self.iter, time.perf_counter()), True

    def share_weights(self, net: Net) -> None:
        net.share_with(self.net)

    def add_callback(
        self, on_start: Callable[[], object] | Averaging, on_gradients_ready: Callable[[], object] | None = None
    ) -> None:
        """They are called at the start of each iteration, and before its update."""
        if isinstance(on_start, Averaging):
            return
        if on_gradients_ready is None:
            raise user_line().error("add_callback takes two functions, or a caffe.NCCL")
        self._callbacks.append((on_start, on_gradients_ready))

    def _checkpoint_if_due(self) -> None:
        if self._keeper is not None:
            self._keeper.save_if_due(self.iter)

    def _is_due(self, interval: int) -> bool:
        return interval > 0 and self.iter % interval == 0

    def _iterate(self, shows_blobs: bool) -> None:
        given, net, runner = self.param, self.net, self.net._runner
        is_displayed = self._is_due(given.display)
        net._logs_values = is_displayed and given.debug_info
        is_watched = shows_blobs or self._callbacks or net._callbacks or net._logs_values or given.snapshot_diff
        is_fused = runner.is_fusible and not is_watched
        is_one_step = is_fused and given.iter_size == 1 and self._updater.is_fusible
        if not is_one_step:
            net.clear_param_diffs()
        for on_start, _ in self._callbacks:
            on_start()
        self._begin_update()
        loss = 0.0
        for _ in range(given.iter_size):
            if is_fused:
                finish = self._updater.write_after_backward if is_one_step else PassWriter.accumulate
                runner.forward_and_backward(("train", is_one_step, self._updater), finish)
                loss += runner.loss()
            else:
                loss += net._whole_forward(keeps_all=True)
                net._backward(len(net.layers) - 1, 0)
        self._losses.append(loss / given.iter_size)
        if is_displayed and self._team.is_alone:
            self._display()
        for _, on_gradients_ready in self._callbacks:
            on_gradients_ready()
        if not is_one_step:
            self._updater.apply(runner, shows_changes=not is_fused)
        if is_displayed and not self._team.is_alone:  # another solver may have taken one step, and be this far
            self._display()
        self._count_iteration()

    def _begin_update(self) -> None:
        self._updater.begin(self.lr * RULES[self._type].correction(self.param, self.iter + 1))

    def _count_iteration(self) -> None:
        self._updater.end()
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
        loss, outputs = self._team.means(float(np.mean(self._losses)), outputs_of(self.net))
        (then, began), now = self._last_display, time.perf_counter()
        pace = f"{(self.iter - then) / (now - began or 1):g} iter/s, {now - began:g}s/{self.param.display} iters"
        report("solver.cpp:218", f"Iteration {self.iter} ({pace}), loss = {loss:g}")
        self._last_display = (self.iter, now)
        for number, line in enumerate(score_lines(self.net, outputs)):
            report("solver.cpp:237", f"    Train net output #{number}: {line}")

    def _test_all(self) -> None:
        for number, (net, count) in enumerate(zip(self.test_nets, self.param.test_iter)):
            report("solver.cpp:330", f"Iteration {self.iter}, Testing net (#{number})")
            net.share_with(self.net)
            if not self._is_root:
                continue
            net._logs_values = self.param.debug_info
            scores = Scores(net)
            for _ in range(count):
                if self._requests.take_snapshot():
                    self.snapshot()
                if self._requests.wishes_stop:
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
    solver = solver_of(read_solver(path), path_text(path))
    solver._end_script_if_master()
    return solver


def solver_of(given: Message, file: str, shows_blobs: bool = True) -> Solver:
    with blame(Origin(file), "the solver"):
        name = solver_settings.solver_type(given)
    kinds: list[type[Solver]] = [SGDSolver, *SGDSolver.__subclasses__()]
    kind = next(each for each in kinds if each._type == name)
    solver = kind.__new__(kind)
    solver._build(given, file, shows_blobs)
    return solver
