"""This process's place in a job, as Paddle's variables or those of mpiexec and srun describe it."""

import os
from dataclasses import dataclass

from headrace.distributed.endpoints import comma_separated, endpoint_list, join_endpoint
from headrace.errors import ProgramError

_MANAGERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # SLURM_NTASKS is set in a batch script too, which is one process
)


@dataclass(frozen=True)
class Job:
    index: int = 0
    """Among the servers if it is one, and otherwise among the trainers."""
    trainers: int = 1
    is_server: bool = False
    servers: tuple[str, ...] = ()
    """There are none in a ring."""
    trainer_endpoints: tuple[str, ...] = ()
    """Where they are known."""


def managed_rank() -> tuple[int, int] | None:
    """This process's rank and the number of processes, if a process manager such as mpiexec or srun started it."""
    found = next((names for names in _MANAGERS if all(map(os.environ.get, names))), None)
    return None if found is None else (_number(found[0], default=0), _number(found[1], default=1))


def current_job() -> Job:
    """With none of the variables set, a job of one trainer."""
    role = _first("TRAINING_ROLE", "PADDLE_TRAINING_ROLE").upper() or "TRAINER"
    if role not in ("TRAINER", "PSERVER"):
        raise ProgramError(f"TRAINING_ROLE and PADDLE_TRAINING_ROLE must be TRAINER or PSERVER, not {role!r}")
    port = _first("PADDLE_PORT", "PADDLE_PSERVER_PORT")
    servers = endpoint_list(
        _first("PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_PSERVER_ENDPOINTS")
        or [join_endpoint(host, port) for host in comma_separated(_first("PADDLE_PSERVER_IPS", "PADDLE_PSERVERS"))]
    )
    endpoints = endpoint_list(_first("PADDLE_TRAINER_ENDPOINTS"))
    rank, size = managed_rank() or (0, 1)
    trainers = _number("PADDLE_TRAINERS_NUM", "PADDLE_TRAINERS", default=len(endpoints) or size)
    if role == "PSERVER":
        host = _first("POD_IP", "PADDLE_CURRENT_IP")
        own = join_endpoint(host, port) if host else _first("PADDLE_CURRENT_ENDPOINT")
        if own not in servers:
            raise ProgramError(f"POD_IP and PADDLE_PORT give {own!r}, which is not among the servers {list(servers)}")
        return Job(servers.index(own), trainers, True, servers, endpoints)
    if (index := _number("PADDLE_TRAINER_ID", default=rank)) >= trainers:
        raise ProgramError(f"PADDLE_TRAINER_ID is {index}, but PADDLE_TRAINERS_NUM is only {trainers}")
    return Job(index, trainers, False, servers, endpoints)


def _first(*names: str) -> str:
    return next((text for name in names if (text := os.environ.get(name, "").strip())), "")


def _number(*names: str, default: int) -> int:
    if (text := _first(*names)) and not text.isdecimal():
        raise ProgramError(f"{' or '.join(names)} must be a whole number, not {text!r}")
    return int(text) if text else default
