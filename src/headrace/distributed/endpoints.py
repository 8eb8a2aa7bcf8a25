"""Addresses in the form HOST:PORT."""

import ipaddress
from collections.abc import Iterable

from headrace.errors import ProgramError, user_line


def split_endpoint(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise user_line().error(f"{endpoint!r} is not an address of the form HOST:PORT")
    return host.strip("[]"), int(port)


def join_endpoint(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def comma_separated(given: str | Iterable[str]) -> tuple[str, ...]:
    """A list, or its items in one string. Spaces and empty items are passed over."""
    items = given.split(",") if isinstance(given, str) else given
    return tuple(item.strip() for item in items if item.strip())


def endpoint_list(given: str | Iterable[str]) -> tuple[str, ...]:
    endpoints = comma_separated(given)
    for endpoint in endpoints:
        split_endpoint(endpoint)
        if endpoints.count(endpoint) > 1:
            raise user_line().error(f"{endpoint} is listed twice in {','.join(endpoints)}")
    return endpoints


def is_loopback(host: str) -> bool:
    import socket  # not at the start of every `headrace run`

    try:
        found = socket.getaddrinfo(host, None)
    except OSError as error:
        raise ProgramError(f"cannot find the address of {host}: {error.strerror}") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)
