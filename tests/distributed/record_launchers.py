"""Records the variables that Fluid's launchers set. Run it with the Python of Fluid 1.8.5."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
NODES = "--cluster_node_ips 127.0.0.1,127.0.0.2 --node_ip 127.0.0.2"
CLOUD = {
    "PADDLE_TRAINERS_NUM": "2",
    "PADDLE_TRAINERS": "127.0.0.1,127.0.0.2",
    "POD_IP": "127.0.0.2",
    "PADDLE_TRAINER_ID": "1",
    "TRAINER_PORTS_NUM": "2",
}
LISTED = {"DISTRIBUTED_TRAINER_ENDPOINTS": "127.0.0.1:7001,127.0.0.1:7003,127.0.0.2:7005,127.0.0.2:7007"}
CASES = [
    ("launch --selected_gpus 2,5 --started_port 7100 --log_dir logs", {}),
    ("launch --selected_gpus 7,4 --use_paddlecloud --log_dir logs", {"CUDA_VISIBLE_DEVICES": "4,5,7"}),
    (f"launch --selected_gpus 0,1 {NODES} --log_dir logs", {}),
    ("launch --selected_gpus 0,1 --use_paddlecloud --log_dir logs", {**CLOUD, "PADDLE_PORT": "7200"}),
    ("launch --selected_gpus 0 --use_paddlecloud --log_dir logs", {**CLOUD, **LISTED}),
    ("launch_ps", {}),
    ("launch_ps --server_num 1 --worker_num 3 --start_port 7300", {}),
    ("launch_ps --worker_num 1 --endpoints 127.0.0.3:7400,127.0.0.1:7500", {}),
]
# The original ends its servers as soon as the trainers have finished.
PROGRAM = """
import json, os, time
print(json.dumps(dict(os.environ)))
time.sleep(1)
"""


def record(words, given):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "show.py").write_text(PROGRAM)
        command = [sys.executable, "-m", *f"paddle.distributed.{words} show.py".split()]
        subprocess.run(command, env={**os.environ, **given}, cwd=folder, check=True, capture_output=True)
        logs = {path.name: json.loads(path.read_text()) for path in sorted(Path(folder, "logs").iterdir())}
    inherited = {**os.environ, **given}
    return {
        log: {name: value for name, value in sorted(seen.items()) if is_set_by_launcher(name, value, inherited)}
        for log, seen in logs.items()
    }


def is_set_by_launcher(name, value, inherited):
    return name.startswith(("PADDLE_", "TRAINING_", "POD_", "FLAGS_selected")) and inherited.get(name) != value


if __name__ == "__main__":
    cases = [{"words": words, "given": given, "logs": record(words, given)} for words, given in CASES]
    (HERE / "launchers.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")
