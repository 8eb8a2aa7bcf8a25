"""Checking a solver's definition, and finding its nets."""

from collections.abc import Iterator

from headrace.caffe.definitions import LAYER_TYPES
from headrace.caffe.logs import logger
from headrace.caffe.updates import POLICIES, RULES
from headrace.graph import require
from headrace.program.caffe.prototxt import NetText, described, read_net
from headrace.program.caffe.schema import TEST, TRAIN, Message, enum_name, pb


def solver_type(given: Message) -> str:
    """Raises OperandError, as the other functions here do."""
    if given.HasField("solver_type"):
        require(not given.HasField("type"), "has both type and the older solver_type")
        return next(name for name in RULES if name.upper() == enum_name(given, "solver_type"))
    require(given.type in RULES, f"there is no solver of the type {given.type!r}, only {', '.join(RULES)}")
    return str(given.type)


def check(given: Message, kind: str) -> None:
    policy = given.lr_policy
    require(policy in POLICIES or not policy, f"there is no lr_policy {policy!r}, only {', '.join(POLICIES)}")
    require(policy != "step" or given.stepsize > 0, "the policy step needs a positive stepsize")
    require(policy != "poly" or given.max_iter > 0, "the policy poly needs a positive max_iter")
    require(given.regularization_type in ("L1", "L2"), f"there is no regularization {given.regularization_type!r}")
    require(min(given.average_loss, given.iter_size) >= 1, "average_loss and iter_size must be at least 1")
    require(RULES[kind].takes_momentum or not given.momentum, f"Momentum cannot be used with {kind}")
    require(kind != "RMSProp" or 0 <= given.rms_decay < 1, "rms_decay must be at least 0 and below 1")
    require(kind != "Adam" or (given.momentum < 1 and given.momentum2 <= 1), "Adam's momentums must be below 1")


def train_net(given: Message, file: str) -> NetText:
    names = list(filter(given.HasField, ("net", "net_param", "train_net", "train_net_param")))
    require(len(names) == 1, f"needs exactly one of net, net_param, train_net and train_net_param; it has {names}")
    [name], source = names, getattr(given, names[0])
    logger.info(
        f"Creating training net {f'from {name} file: {source}' if isinstance(source, str) else f'specified in {name}.'}"
    )
    return _in_state(source, file, TRAIN, given.train_state)


def test_nets(given: Message, file: str) -> Iterator[NetText]:
    sources = [*given.test_net_param, *given.test_net]
    if shared := list(filter(given.HasField, ("net", "net_param"))):
        sources += [getattr(given, shared[0])] * (len(given.test_iter) - len(sources))
    require(len(sources) == len(given.test_iter), "needs one test_iter for each test net")
    require(len(given.test_state) in (0, len(sources)), "needs one test_state for each test net, or none")
    require(not sources or given.test_interval > 0, "needs a positive test_interval for its test nets")
    for number, (source, state) in enumerate(zip(sources, given.test_state or [pb.NetState()] * len(sources))):
        place = f"net file: {source}" if isinstance(source, str) else "net_param"
        logger.info("Creating test net (#%d) specified by %s", number, place)
        yield _in_state(source, file, TEST, state)


def _in_state(source: str | Message, file: str, phase: int, state: Message) -> NetText:
    text = read_net(source, LAYER_TYPES) if isinstance(source, str) else described(source, file)
    if not text.net.state.HasField("phase"):
        text.net.state.phase = phase
    text.net.state.MergeFrom(state)
    return text
