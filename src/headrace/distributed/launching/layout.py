"""Who is where in a job, and the variables that tell a script so. `job.py` reads them back."""

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from headrace.distributed.endpoints import split_endpoint

LOOPBACK = "127.0.0.1"

_PLACE_PREFIXES = ("PADDLE_PSERVER", "PADDLE_TRAINER_I", "PADDLE_TRAINERS", "PADDLE_CURRENT_")
_PLACE_NAMES = ("PADDLE_TRAINER_ENDPOINTS", "PADDLE_TRAINING_ROLE", "TRAINING_ROLE", "PADDLE_PORT", "POD_IP")


@dataclass(frozen=True)
class Member:
    """One process."""

    name: str
    is_server: bool
    variables: Mapping[str, str]
    log_name: str


@dataclass(frozen=True)
class Layout:
    """The endpoint of every process. A ring has no servers."""

    trainers: Sequence[str]
    servers: Sequence[str] = ()

    def members(self) -> list[Member]:
        return [*map(self.server, range(len(self.servers))), *map(self.trainer, range(len(self.trainers)))]

    def server(self, index: int) -> Member:
        own = self._variables("PSERVER", index, self.servers[index], device=0) | {"PADDLE_PSERVER_ID": str(index)}
        return Member(f"server {index}", True, own, f"serverlog.{index}")

    def trainer(self, index: int, device: int | None = None, log_number: int | None = None) -> Member:
        own = self._variables("TRAINER", index, self.trainers[index], index if device is None else device)
        name = f"{'trainer' if self.servers else 'rank'} {index}"
        return Member(name, False, own, f"workerlog.{index if log_number is None else log_number}")

    def _variables(self, role: str, index: int, endpoint: str, device: int) -> dict[str, str]:
        host, port = split_endpoint(endpoint)
        listed: dict[str, str] = {}
        if self.servers:
            port = port if role == "PSERVER" else split_endpoint(self.servers[-1])[1]
            listed |= _spellings(",".join(self.servers), "PADDLE_PSERVERS_IP_PORT_LIST PADDLE_PSERVER_ENDPOINTS")
            listed |= _spellings(len(self.servers), "PADDLE_PSERVERS_NUM PADDLE_PSERVER_NUMS")
            listed["PADDLE_IS_LOCAL"] = "0"
            if hosts := _hosts_on_one_port(self.servers):
                listed |= _spellings(",".join(hosts), "PADDLE_PSERVER_IPS PADDLE_PSERVERS")
        elif hosts := _hosts_on_one_port(self.trainers) or _stand_in_hosts(self.trainers):
            # Scripts take this variable for the sign of a ring, so a job with servers must not have it.
            listed["PADDLE_TRAINER_IPS"] = ",".join(hosts)
            host, port = hosts[index], split_endpoint(self.trainers[0])[1]
        return {
            **listed,
            **_spellings(role, "TRAINING_ROLE PADDLE_TRAINING_ROLE"),
            **_spellings(len(self.trainers), "PADDLE_TRAINERS_NUM PADDLE_TRAINERS"),
            **_spellings(host, "POD_IP PADDLE_CURRENT_IP"),
            **_spellings(port, "PADDLE_PORT PADDLE_PSERVER_PORT"),
            "PADDLE_TRAINER_ID": str(index),
            "PADDLE_TRAINER_ENDPOINTS": ",".join(self.trainers),
            "PADDLE_CURRENT_ENDPOINT": endpoint,
            "FLAGS_selected_gpus": str(device),
        }


def loopback_hosts(count: int) -> list[str]:
    return [str(ipaddress.ip_address(LOOPBACK) + offset) for offset in range(count)]


def without_place(environment: Mapping[str, str]) -> dict[str, str]:
    """Less what another job has left in it."""
    return {
        name: value
        for name, value in environment.items()
        if name not in _PLACE_NAMES and not name.startswith(_PLACE_PREFIXES)
    }


def _spellings(value: object, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), str(value))


def _hosts_on_one_port(endpoints: Sequence[str]) -> list[str]:
    """The older variables list hosts and give one port. They cannot describe other endpoints."""
    hosts, ports = zip(*map(split_endpoint, endpoints))
    return list(hosts) if len(set(ports)) == 1 else []


def _stand_in_hosts(ranks: Sequence[str]) -> list[str]:
    """No rank but the first ever listens, so the others on its machine can go by any distinct addresses."""
    return loopback_hosts(len(ranks)) if all(split_endpoint(each)[0] == LOOPBACK for each in ranks) else []
