"""What both ends of a gRPC connection agree on."""

import os
from functools import cache
from typing import Any

from headrace.distributed import settings
from headrace.extras import library

CALL, ATTEND = "/headrace.v1.Server/Call", "/headrace.v1.Server/Attend"
TOKEN = "headrace-token-bin"

_LONGEST_MILLISECONDS = 2**31 - 2


@cache
def grpc() -> Any:
    # Readers fork, and their children never use the connections. Our errors say what gRPC would log.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    return library("grpc", "distributed")


def options() -> list[tuple[str, int]]:
    """gRPC's own threads ping the other end, so a silent peer is found out whatever Python is doing."""
    quarter = min(max(int(250 * settings.timeout()), 1), _LONGEST_MILLISECONDS // 3)
    return [
        ("grpc.keepalive_time_ms", quarter),
        ("grpc.keepalive_timeout_ms", 3 * quarter),
        ("grpc.http2.ping_timeout_ms", 3 * quarter),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 0),
        ("grpc.http2.max_ping_strikes", 0),
        ("grpc.max_receive_message_length", settings.message_limit()),
        ("grpc.so_reuseport", 0),  # or a second server would share the port with the first
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),  # a push must not be made twice, nor kept in case it should
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
