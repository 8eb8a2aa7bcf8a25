"""What the two launchers' command lines share."""

import argparse
from collections.abc import Callable
from typing import NoReturn

from headrace.errors import PeerError, ProgramError


def common_parser(name: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"headrace run -m paddle.distributed.{name}", description=description)
    parser.add_argument("--cluster_node_ips", default="127.0.0.1", help="the address of each machine, with commas")
    parser.add_argument("--node_ip", default="127.0.0.1", help="which of them this machine is")
    parser.add_argument("--print_config", type=_truth, default=True, help="whether to print these options")
    parser.add_argument("training_script", help="the file that each process runs")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER, help="its arguments")
    return parser


def ports_from(first: int, count: int) -> range:
    if not 0 < first <= 65536 - count:
        raise ProgramError(f"there are not {count} ports from {first} on: they run from 1 to 65535")
    return range(first, first + count)


def run_and_exit(start: Callable[[argparse.Namespace], int], options: argparse.Namespace) -> NoReturn:
    try:
        raise SystemExit(start(options))
    except (ProgramError, PeerError, OSError) as error:
        raise SystemExit(f"headrace: {str(error).removeprefix('headrace: ')}") from None


def _truth(text: str) -> bool:
    return text.lower() not in ("", "0", "false", "no", "off")
