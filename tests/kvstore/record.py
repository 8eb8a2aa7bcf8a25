"""Records what `cases.py` gives on the original: python record.py MXNETS_PYTHON"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
WORKERS, SERVERS = 4, 2


def start(kind, **variables):
    command = [sys.argv[1], HERE / "cases.py", "mxnet", kind]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def report(process):
    return json.loads(process.communicate(timeout=120)[0].partition("REPORT ")[2])


def save(kind, values):
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in values.items())
    (HERE / "recorded" / f"{kind}.json").write_text(f"{{\n{lines}\n}}\n")


def record_job():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_NODE_HOST": "127.0.0.1", "DMLC_PS_ROOT_PORT": str(port)}
    shared |= {"DMLC_NUM_WORKER": str(WORKERS), "DMLC_NUM_SERVER": str(SERVERS), "OMP_NUM_THREADS": "1"}
    roles = ["worker"] * WORKERS + ["server"] * SERVERS + ["scheduler"]
    processes = [start("dist_sync", DMLC_ROLE=role, **shared) for role in roles]
    try:
        first, *others = map(report, processes[:WORKERS])
        assert all(other == first for other in others)
        return first
    finally:
        for process in processes:
            process.kill()


if __name__ == "__main__":
    save("local", report(start("local")))
    save("dist_sync", record_job())
