"""A real S3 server, SeaweedFS, on loopback. While it warms up, it holds one early write for about 13 seconds."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

KEY, SECRET, BUCKET = "headrace-tests", "not-a-real-secret", "bucket"
USERS = [
    {"name": name, "credentials": [{"accessKey": name, "secretKey": SECRET}], "actions": actions}
    for name, actions in {"owner": ["Admin"], KEY: ["Read", "Write", "List"]}.items()
]
"""Tests are not the owner, for whom this server would make any bucket that is written to."""
SERVICES = ["master", "volume", "filer", "s3"]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment that leads a client to the server, and to nothing else."""
    s3fs = pytest.importorskip("s3fs")
    if not (weed := shutil.which(os.environ.get("HEADRACE_TEST_WEED", "weed"))):
        pytest.skip("needs SeaweedFS: put `weed` on PATH, or name it in HEADRACE_TEST_WEED")
    folder = tmp_path_factory.mktemp("s3")
    flags = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags))))
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    command = [
        *(weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"),
        *("-s3.config=users.json", "-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    (folder / "users.json").write_text(json.dumps({"identities": USERS}))
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not is_listening(ports["s3.port"]):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.05)
        with pytest.MonkeyPatch.context() as patch:
            enter(environment, patch)
            s3fs.S3FileSystem(key="owner", secret=SECRET, skip_instance_cache=True).mkdir(BUCKET)
        yield environment
    finally:
        server.kill()
        server.wait()
        for service in SERVICES:  # no flag moves these
            Path(f"/tmp/seaweedfs-{service}-grpc-{ports[f'{service}.port.grpc']}.sock").unlink(missing_ok=True)


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def enter(environment, patch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        patch.delenv(name)
    for name, value in environment.items():
        patch.setenv(name, value)


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URL of an empty folder, which child processes can reach too."""
    enter(s3_server, monkeypatch)
    return f"s3://{BUCKET}/{secrets.token_hex(6)}"
