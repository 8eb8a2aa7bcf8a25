"""Where the tasks of an srun step are."""

import os
import re
import zlib
from collections import Counter
from itertools import product

from headrace.distributed.endpoints import join_endpoint
from headrace.distributed.launching.layout import LOOPBACK
from headrace.errors import ProgramError

_PORTS = range(20000, 30000)
"""Below those that the system hands out."""


def step_hosts(rank: int, size: int) -> list[str]:
    """Each task's node, or none if srun did not start this process or has dealt the tasks in some other way."""
    given = os.environ.get
    if (given("SLURM_PROCID"), given("SLURM_STEP_NUM_TASKS")) != (str(rank), str(size)):
        return []
    try:
        nodes, counts = node_names(given("SLURM_STEP_NODELIST", "")), _counts(given("SLURM_STEP_TASKS_PER_NODE", ""))
    except ValueError:
        return []
    if len(nodes) != len(counts) or sum(counts) != size:
        return []
    slots = [(turn, number) for number, count in enumerate(counts) for turn in range(count)]
    if given("SLURM_DISTRIBUTION", "").startswith("cyclic"):
        slots.sort()
    own = str(slots[rank][1])
    return [nodes[number] for _, number in slots] if given("SLURM_NODEID", own) == own else []


def step_endpoints(hosts: list[str]) -> list[str]:
    """The tasks cannot talk yet, so the port follows from the numbers of the job and the step."""
    if not hosts:
        raise ProgramError(
            "SLURM_STEP_NODELIST and SLURM_STEP_TASKS_PER_NODE do not say where the tasks are"
            "\nhint: give srun --mpi=pmi2, or a block or cyclic distribution"
        )
    step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    reserved = os.environ.get("SLURM_STEP_RESV_PORTS", "").replace(",", "-").partition("-")[0]
    first = int(reserved) if reserved.isdecimal() else _PORTS[zlib.crc32(step.encode()) % len(_PORTS)]
    taken, endpoints = Counter[str](), []
    for host in hosts if len(set(hosts)) > 1 else [LOOPBACK] * len(hosts):
        endpoints.append(join_endpoint(host, first + taken[host]))
        taken[host] += 1
    return endpoints


def node_names(listed: str) -> list[str]:
    """From a list such as `login,rack[1-2]n[08-10,12]`."""
    names: list[str] = []
    for pattern in re.findall(r"(?:\[[^\]]*\]|[^,\[])+", listed):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        choices = [_numbers(part) if position % 2 else [part] for position, part in enumerate(parts)]
        names += map("".join, product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    bounds = (each.partition("-")[::2] for each in ranges.split(","))
    return [str(number).zfill(len(low)) for low, high in bounds for number in range(int(low), int(high or low) + 1)]


def _counts(listed: str) -> list[int]:
    """From a list such as `2(x3),1`."""
    runs = (each.removesuffix(")").partition("(x")[::2] for each in listed.split(","))
    return [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]
