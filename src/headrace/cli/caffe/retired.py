"""The programs that came before `caffe`, and those of a build that headrace lacks."""

import argparse

from headrace.cli.caffe import nets
from headrace.cli.caffe.flags import AddParser, add_tool

_LACKING = {
    "classification": "use caffe.Classifier, in a script under `headrace run`",
    "convert_mnist_siamese_data": "write the pairs with caffe.io.array_to_datum, in a script under `headrace run`",
    "net_speed_benchmark": "use `caffe time -model NET -iterations N`",
}


def add_commands(add_parser: AddParser) -> None:
    parser = add_tool(add_parser, "train_net", _train, "the old form of `train`", "solver.prototxt")
    parser.add_argument("solver", metavar="SOLVER")
    parser.add_argument("snapshot", metavar="SOLVERSTATE", nargs="?", help="to resume from")
    parser.set_defaults(is_parallel=True)

    example = "solver.prototxt net.caffemodel"
    parser = add_tool(add_parser, "finetune_net", _train, "the old form of `train -weights`", example)
    parser.add_argument("solver", metavar="SOLVER")
    parser.add_argument("weights", metavar="WEIGHTS")
    parser.set_defaults(is_parallel=True)

    parser = add_tool(add_parser, "test_net", _test, "the old form of `test`", "net.prototxt net.caffemodel 100")
    parser.add_argument("model", metavar="NET")
    parser.add_argument("weights", metavar="WEIGHTS")
    parser.add_argument("iterations", metavar="ITERATIONS", type=int)
    nets.add_mode(parser)

    for name, advice in _LACKING.items():
        add_parser(name).set_defaults(refusal=f"headrace does not have Caffe's {name}: {advice}")


def _train(options: argparse.Namespace) -> None:
    nets.train(nets.with_flags(options))


def _test(options: argparse.Namespace) -> None:
    nets.test(nets.with_flags(options))
