"""Waiting for the other processes of a job."""

from collections.abc import Sequence


def wait_server_ready(endpoints: Sequence[str]) -> None:
    """Has no effect: a process waits for its servers, or for the other ranks, when it first needs them."""
