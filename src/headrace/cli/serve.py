"""`headrace serve`: models behind the Open Inference Protocol."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from headrace.cli import flags
from headrace.cli.commands import new_command
from headrace.cli.parsing import AddParser, between
from headrace.cli.printing import report
from headrace.errors import Origin
from headrace.extras import library
from headrace.files import as_path
from headrace.serving.settings import Settings

_TOKEN = "HEADRACE_SERVE_TOKEN"
_LONGEST_TOKEN = 4096
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def add_command(add_parser: AddParser) -> None:
    parser = new_command(
        add_parser,
        "serve",
        _serve,
        "answer requests for a model over HTTP and gRPC",
        "serve model --name digits --port 8000",
        "serve models --host 0.0.0.0 --grpc-port 8001",
        description="Serve a model, a folder of its VERSION/ folders, or a folder of NAME/VERSION/ folders.",
    )
    usual, add = Settings(), parser.add_argument

    def number(flag: str, default: float | None, text: str, least: float, most: float = 10**6, unit: str = "N") -> None:
        shown = "" if default is None else f" (default: {default:g})"
        kind = between(least, most, float if unit == "SECONDS" else int)
        add(flag, type=kind, default=default, metavar=unit, help=text + shown)

    add("model", metavar="MODEL", help="a folder, file or URL")
    add("weights", nargs="?", metavar="WEIGHTS", help="a Caffe net's weights, or a Fluid model's combined parameters")
    add("--name", type=_name, help="the model's name in requests (default: that of its folder or file)")
    add("--host", default=usual.host, help="the address to listen on (default: %(default)s)")
    number("--port", usual.port, "for HTTP and /metrics; 0 takes a free one", 0, 65535, "PORT")
    number("--grpc-port", None, "also speak gRPC; 0 takes a free port", 0, 65535, "PORT")
    add("--engine", help="what runs the models, as for headrace.load")
    flags.add_machine(parser)
    number("--max-batch", usual.max_batch, "rows, or sequences, in a batch", 1)
    add("--no-batching", dest="max_batch", action="store_const", const=1, help="run each request alone")
    number("--max-queue", usual.max_queue, "requests that may wait for a model", 1)
    number("--max-queue-mb", usual.max_queue_bytes >> 20, "of all the requests in hand", 1)
    number("--max-request-mb", usual.max_request_bytes >> 20, "of one request, decompressed", 1)
    number("--client-timeout", usual.client_seconds, "drop a client that is stuck or idle", 0.1, unit="SECONDS")
    number("--poll", usual.poll_seconds, "between looks for new versions; 0 never looks", 0, unit="SECONDS")
    number("--grace", usual.grace_seconds, "to finish the requests in hand when stopped", 0, unit="SECONDS")
    add("--token-file", metavar="FILE", help=f"holds the token that clients must send (default: ${_TOKEN}, or none)")


def _name(text: str) -> str:
    if text in ("", ".", "..") or "/" in text or not text.isprintable():
        raise argparse.ArgumentTypeError(f"must be printable and hold no slash, got {text!r}")
    return text


def _token(file: str | None) -> str | None:
    """Never from an argument, which other users can see."""
    if file is not None:
        with as_path(file).open("rb") as stream:
            token = stream.read(_LONGEST_TOKEN + 1).decode("utf-8-sig", "replace").strip()
    elif _TOKEN in os.environ:
        token = os.environ[_TOKEN].strip()
    else:
        return None
    if not (0 < len(token) < _LONGEST_TOKEN and token.isascii() and token.isprintable()):
        raise Origin(file or _TOKEN).error(f"a token must be one line of 1 to {_LONGEST_TOKEN - 1} ASCII characters")
    return token


def _serve(options: argparse.Namespace) -> None:
    import logging

    flags.use_settings(options)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("headrace").setLevel(logging.INFO)
    sys.setswitchinterval(0.0005)  # or each request would wait 5 ms at every turn while a new version is compiled
    for number in _SIGNALS:
        signal.signal(number, _quit)
    for name in ("aiohttp", "orjson", "prometheus_client"):
        library(name, "serve")
    from headrace.serving.server import new_loop

    gc.freeze()  # so that the collection after each reload, which holds up requests, has less to search
    settings = Settings(
        host=options.host,
        port=options.port,
        grpc_port=options.grpc_port,
        threads=options.threads,
        engine=options.engine,
        max_batch=options.max_batch,
        max_queue=options.max_queue,
        max_queue_bytes=options.max_queue_mb << 20,
        max_request_bytes=min(options.max_request_mb, options.max_queue_mb) << 20,
        client_seconds=options.client_timeout,
        poll_seconds=options.poll,
        grace_seconds=options.grace,
        token=_token(options.token_file),
    )
    paths = [as_path(each) for each in (options.model, options.weights) if each is not None]
    new_loop().run_until_complete(_until_signalled(paths, settings, options))
    os._exit(0)  # a thread may still be compiling or running a model, which Python's teardown would pull apart


def _quit(number: int, _frame: object) -> None:
    """While there is no request to finish, or at a second signal."""
    os._exit(128 + number)


async def _until_signalled(paths: Sequence[Path], settings: Settings, options: argparse.Namespace) -> None:
    import asyncio
    import logging

    from headrace.serving.server import serving

    log, loop, signalled = logging.getLogger("headrace.serving"), asyncio.get_running_loop(), asyncio.Event()

    def stop(number: int) -> None:
        if signalled.is_set():
            _quit(number, None)
        signalled.set()

    async with serving(paths, options.name, settings) as running:
        for number in _SIGNALS:
            loop.add_signal_handler(number, stop, number)
        if settings.token is None and not running.http.startswith(("127.", "[::1]")):
            log.warning("anyone who can reach this machine can use the models: set %s to require a token", _TOKEN)
        also = f" and gRPC on {running.grpc}" if running.grpc else ""
        report(options, {"http": running.http, "grpc": running.grpc}, [f"serving HTTP on http://{running.http}{also}"])
        sys.stdout.flush()
        await signalled.wait()
        log.info("stopping once the requests in hand are answered")
