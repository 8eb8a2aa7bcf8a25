"""Fluid's launcher of parameter servers and their trainers, on one machine."""

import argparse
from pathlib import Path
from typing import NoReturn

from headrace.distributed.endpoints import comma_separated, endpoint_list, join_endpoint
from headrace.distributed.launching import local
from headrace.distributed.launching.layout import LOOPBACK, Layout
from headrace.distributed.launching.ports import Ports
from headrace.distributed.launching.supervisor import Logs
from headrace.errors import ProgramError
from headrace.fluid.paddle.distributed._options import common_parser, ports_from, run_and_exit


def parse_args() -> argparse.Namespace:
    parser = common_parser("launch_ps", "Start parameter servers and trainers on this machine.")
    parser.add_argument("--server_num", type=int, default=2, help="how many servers to start")
    parser.add_argument("--worker_num", type=int, default=2, help="how many trainers to start")
    parser.add_argument("--start_port", type=int, default=6170, help="the first server's port")
    parser.add_argument("--endpoints", default="", help="the servers' addresses, of which the first ones start here")
    parser.add_argument("--log_dir", default="logs", help="write each process's output to a file there")
    return parser.parse_args()


def start_procs(args: argparse.Namespace) -> NoReturn:
    run_and_exit(_start, args)


def launch() -> NoReturn:
    start_procs(parse_args())


def _start(options: argparse.Namespace) -> int:
    command = local.script_command(options.training_script, options.training_script_args)
    count = options.server_num
    if count < 1 or options.worker_num < 1:
        raise ProgramError(f"--server_num and --worker_num must be positive, not {count} and {options.worker_num}")
    if len(comma_separated(options.cluster_node_ips)) > 1:
        hint = "for several, start `headrace launch --servers S --trainers T` under mpiexec or srun"
        raise ProgramError(f"--cluster_node_ips lists several machines, and launch_ps runs on one\nhint: {hint}")
    servers = endpoint_list(
        options.endpoints or [join_endpoint(LOOPBACK, port) for port in ports_from(options.start_port, count)]
    )
    if len(servers) < count:
        raise ProgramError(f"--server_num is {count}, but --endpoints lists only {len(servers)}")
    with Ports() as ports:
        layout = Layout(ports.reserve_several(LOOPBACK, options.worker_num), servers)
        members = [*map(layout.server, range(count)), *map(layout.trainer, range(options.worker_num))]
        logs = None if options.log_dir is None else Logs(Path(options.log_dir))
        return local.launch(command, layout, members, logs).conclude()


if __name__ == "__main__":
    launch()
