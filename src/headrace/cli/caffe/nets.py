"""`headrace caffe train`, `test`, `time` and `device_query`."""

import argparse
import signal
from typing import TYPE_CHECKING, Any

from headrace.cli.caffe.flags import AddParser, add_flag, add_tool
from headrace.errors import ProgramError

if TYPE_CHECKING:
    from headrace.caffe import Net

_EFFECTS = ("stop", "snapshot", "none")
_FLAGS: dict[str, dict[str, Any]] = {
    "solver": {"metavar": "FILE", "help": "the solver's prototxt"},
    "model": {"metavar": "FILE", "help": "the net's prototxt"},
    "weights": {"metavar": "FILES", "help": "caffemodels, separated by commas"},
    "snapshot": {"metavar": "FILE", "help": "a solver state to resume from"},
    "iterations": {"type": int, "default": 50, "metavar": "N", "help": "how many batches (default: 50)"},
    "phase": {"choices": ("TRAIN", "TEST"), "default": "TRAIN", "help": "(default: TRAIN)"},
    "level": {"type": int, "default": 0, "metavar": "N", "help": "the net's level"},
    "stage": {"default": "", "metavar": "NAMES", "help": "the net's stages, separated by commas"},
    "gpu": {"default": "", "metavar": "ID", "help": "run on that GPU, or with none, warn and run on the CPU"},
    "sigint_effect": {"choices": _EFFECTS, "default": "stop", "help": "what Ctrl-C does (default: stop)"},
    "sighup_effect": {"choices": _EFFECTS, "default": "snapshot", "help": "what a hang-up does (default: snapshot)"},
}


def add_commands(add_parser: AddParser) -> None:
    """As in Caffe, each accepts the flags of the others, which have no effect on it."""
    for name, run, summary, example, needed, optional in (
        (
            "train",
            train,
            "train or fine-tune a net",
            "-solver solver.prototxt",
            "solver",
            "weights snapshot sigint_effect sighup_effect",
        ),
        ("test", test, "score a net", "-model net.prototxt -weights net.caffemodel", "model weights", "iterations"),
        ("time", _time, "time a net's passes", "-model net.prototxt -iterations 10", "model", "iterations phase"),
        ("device_query", _device_query, "say what nets run on", "-gpu 0", "", ""),
    ):
        parser = add_tool(add_parser, name, run, summary, example)
        parser.set_defaults(is_parallel=name == "train")
        used = f"{needed} {optional} level stage gpu".split()
        for flag, options in _FLAGS.items():
            hidden = {} if flag in used else {"help": argparse.SUPPRESS}
            add_flag(parser, flag, required=flag in needed.split(), **options | hidden)


def add_mode(parser: argparse.ArgumentParser) -> None:
    """What the older programs take in place of `-gpu`."""
    parser.add_argument("mode", nargs="?", type=str.upper, choices=("CPU", "GPU"), default="CPU")
    parser.add_argument("device", metavar="DEVICE_ID", nargs="?", default="0")


def with_flags(given: argparse.Namespace) -> argparse.Namespace:
    """The arguments of another program, as the flags of `caffe`."""
    options = argparse.Namespace(**{name: flag.get("default") for name, flag in _FLAGS.items()} | vars(given))
    if vars(given).get("mode") == "GPU":
        options.gpu = given.device
    return options


def _choose_device(gpus: str) -> None:
    """The first that `-gpu` lists, if any."""
    from headrace import caffe
    from headrace.execution.devices import usual_device

    if gpus:
        first = gpus.partition(",")[0].strip()
        if first != "all" and not first.isdecimal():
            raise ProgramError(f"-gpu must be all, or numbers between commas, got {gpus!r}")
        caffe.set_device(0 if first == "all" else int(first))
        caffe.set_mode_gpu()
    caffe.log("Use CPU." if (device := usual_device()).kind == "cpu" else f"Using {device}")


def _stages(options: argparse.Namespace) -> list[str]:
    return [name for name in options.stage.split(",") if name]


def train(options: argparse.Namespace) -> None:
    from headrace.caffe import log
    from headrace.caffe.parallel.places import is_root
    from headrace.caffe.solver import solver_of
    from headrace.notices import warn
    from headrace.program.caffe.prototxt import read_solver

    if options.snapshot and options.weights:
        raise ProgramError("-snapshot resumes and -weights starts afresh, so give only one of them")
    given = read_solver(options.solver)
    given.train_state.level = options.level or given.train_state.level
    given.train_state.stage.extend(_stages(options))
    if options.snapshot or options.weights:
        given.weights[:] = [options.weights] if options.weights else []
    if not is_root():  # which reads the weights or the snapshot for all
        del given.weights[:]
    asks_for_gpu = given.HasField("solver_mode") and given.solver_mode == given.GPU
    _choose_device(options.gpu or str(max(given.device_id, 0)) * asks_for_gpu)
    if (count := len(options.gpu.split(","))) > 1:
        warn(f"{count} GPUs would each take a batch, so iter_size is multiplied by {count} to keep the total")
        given.iter_size *= count
    solver = solver_of(given, options.solver, shows_blobs=False)
    if options.snapshot and is_root():
        log(f"Resuming from {options.snapshot}")
        solver.restore(options.snapshot)
    solver._requests.listen(signal.SIGINT, options.sigint_effect)
    solver._requests.listen(signal.SIGHUP, options.sighup_effect)
    if solver._serve_if_master(solver._requests):
        return
    log("Starting Optimization")
    solver.solve()
    log("Optimization Done.")


def net_of(options: argparse.Namespace, phase: str, weights: str | None) -> "Net":
    from headrace.caffe.definitions import LAYER_TYPES
    from headrace.caffe.net import Net
    from headrace.program.caffe.prototxt import read_net

    if options.iterations < 1:
        raise ProgramError(f"-iterations must be at least 1, got {options.iterations}")
    _choose_device(options.gpu)
    text = read_net(options.model, LAYER_TYPES)
    text.net.state.phase, text.net.state.level = phase, options.level
    text.net.state.stage.extend(_stages(options))
    return Net._of(text, weights.split(",") if weights else [])


def test(options: argparse.Namespace) -> None:
    from headrace.caffe.scoring import log_scores

    log_scores(net_of(options, "TEST", options.weights), options.iterations)


def _time(options: argparse.Namespace) -> None:
    from headrace.caffe.timing import log_times

    log_times(net_of(options, options.phase, None), options.iterations)


def _device_query(options: argparse.Namespace) -> None:
    from headrace.caffe import log
    from headrace.compiler.host import backend

    _choose_device(options.gpu)
    log(f"Instructions: {backend().target.name}. Threads: {backend().target.threads}.")
