"""What the command line chooses."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    grpc_port: int | None = None
    threads: int | None = None
    engine: str | None = None
    max_batch: int = 64
    """In rows of the first input, or its outermost sequences. A larger request runs alone."""
    max_queue: int = 1024
    """In requests, for each model."""
    max_queue_bytes: int = 1024 << 20
    """Of all the requests in hand."""
    max_request_bytes: int = 64 << 20
    client_seconds: float = 75
    poll_seconds: float = 2
    """With 0, nothing is reloaded."""
    grace_seconds: float = 25
    token: str | None = field(default=None, repr=False)
