"""Fluid's launcher of a ring: one rank for each GPU that is named, on each machine that is listed."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from headrace.distributed import settings
from headrace.distributed.endpoints import comma_separated, endpoint_list, is_loopback, join_endpoint
from headrace.distributed.launching import local
from headrace.distributed.launching.layout import LOOPBACK, Layout
from headrace.distributed.launching.ports import Ports
from headrace.distributed.launching.supervisor import Logs
from headrace.errors import ProgramError
from headrace.fluid.paddle.distributed._options import common_parser, ports_from, run_and_exit

_CLUSTER_PORT, _CLOUD_PORT = 6070, 6170


def launch(args: argparse.Namespace) -> NoReturn:
    run_and_exit(_start, args)


def _parse_args() -> argparse.Namespace:
    parser = common_parser("launch", "Start this machine's ranks of a ring.")
    parser.add_argument("--selected_gpus", help="a number for each rank (default: CUDA_VISIBLE_DEVICES, or one rank)")
    parser.add_argument("--started_port", type=int, help="the port of each machine's first rank")
    parser.add_argument("--use_paddlecloud", action="store_true", help="take the machines from PaddleCloud's variables")
    parser.add_argument("--log_level", type=int, default=logging.INFO, help="above 20, do not list the ranks")
    parser.add_argument("--log_dir", help="append each rank's output to a file there")
    return parser.parse_args()


def _start(options: argparse.Namespace) -> int:
    command = local.script_command(options.training_script, options.training_script_args)
    devices = _devices(options.selected_gpus)
    if options.print_config:
        print(*(f"{name}: {value}" for name, value in sorted(vars(options).items())), sep="\n", flush=True)
    with Ports() as ports:
        if options.use_paddlecloud and os.environ.get("PADDLE_TRAINERS_NUM", "1") != "1":
            endpoints, node = _cloud_endpoints(options, len(devices))
        else:
            endpoints, node = _listed_endpoints(options, len(devices), ports)
        layout = Layout(endpoint_list(endpoints))
        if len(endpoints) > len(devices) and not settings.token() and not is_loopback(endpoints[0].rpartition(":")[0]):
            raise ProgramError("a ring of several machines needs HEADRACE_TOKEN, set to the same secret on each")
        ranks = [layout.trainer(node * len(devices) + turn, device, turn) for turn, device in enumerate(devices)]
        for rank in ranks if options.log_level <= logging.INFO else ():
            print(f"headrace: starting {rank.name} of {len(endpoints)}", file=sys.stderr, flush=True)
        logs = None if options.log_dir is None else Logs(Path(options.log_dir), appends=True)
        return local.launch(command, layout, ranks, logs).conclude()


def _devices(selected: str | None) -> list[int]:
    """Each rank's FLAGS_selected_gpus, which counts among the visible devices if those are listed."""
    visible = comma_separated(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    if selected is None:
        return list(range(len(visible) or 1))
    named = comma_separated(selected)
    if visible and (hidden := [name for name in named if name not in visible]):
        raise ProgramError(f"--selected_gpus names {hidden[0]}, but CUDA_VISIBLE_DEVICES is {','.join(visible)}")
    if not named or not (visible or all(map(str.isdecimal, named))):
        raise ProgramError(f"--selected_gpus must be numbers with commas between them, not {selected!r}")
    return [visible.index(name) if visible else int(name) for name in named]


def _listed_endpoints(options: argparse.Namespace, count: int, ports: Ports) -> tuple[list[str], int]:
    """Those of all the ranks, and this machine's number."""
    hosts = comma_separated(options.cluster_node_ips)
    if options.node_ip not in hosts:
        raise ProgramError(f"--node_ip is {options.node_ip}, which is not among --cluster_node_ips {','.join(hosts)}")
    if len(hosts) == 1 and options.started_port is None and not options.use_paddlecloud:
        free = ports.reserve_several(LOOPBACK, count)
        return [join_endpoint(hosts[0], each.rpartition(":")[2]) for each in free], 0
    first = _CLUSTER_PORT if options.started_port is None else options.started_port
    return _on_each(hosts, first, count), hosts.index(options.node_ip)


def _cloud_endpoints(options: argparse.Namespace, count: int) -> tuple[list[str], int]:
    hosts = comma_separated(os.environ.get("PADDLE_TRAINERS", ""))
    node, width = _cloud_number("PADDLE_TRAINER_ID"), _cloud_number("TRAINER_PORTS_NUM")
    if node >= len(hosts):
        raise ProgramError(f"PADDLE_TRAINER_ID is {node}, but PADDLE_TRAINERS lists {len(hosts)} machines")
    if listed := endpoint_list(os.environ.get("DISTRIBUTED_TRAINER_ENDPOINTS", "")):
        if len(listed) != len(hosts) * width or width < count:
            wanted = f"TRAINER_PORTS_NUM addresses, and at least {count}, for each of {len(hosts)} machines"
            raise ProgramError(f"DISTRIBUTED_TRAINER_ENDPOINTS must list {wanted}")
        return [each for position, each in enumerate(listed) if position % width < count], node
    first = _CLOUD_PORT if options.started_port is None else options.started_port
    if len(hosts) > 1 and width >= count and "PADDLE_PORT" in os.environ:
        first = _cloud_number("PADDLE_PORT")
    return _on_each(hosts, first, count), node


def _cloud_number(name: str) -> int:
    if not (text := os.environ.get(name, "")).isdecimal():
        raise ProgramError(f"--use_paddlecloud needs {name} to be a whole number, not {text!r}")
    return int(text)


def _on_each(hosts: Sequence[str], first_port: int, count: int) -> list[str]:
    return [join_endpoint(host, port) for host in hosts for port in ports_from(first_port, count)]


if __name__ == "__main__":
    launch(_parse_args())
