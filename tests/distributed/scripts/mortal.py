"""A job in which one process dies in each of the first attempts: `mortal.py ROLE NUMBER DEATHS`.

With a ROLE that nobody has, those attempts last until something else ends them.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from headrace.distributed.job import current_job

role, number, deaths = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
job, restarts = current_job(), int(os.environ["HEADRACE_RESTARTS"])
print("attempt", restarts)
if folder := os.environ.get("HEADRACE_CHECKPOINT_DIR"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "state").touch()
if restarts < deaths:
    if (os.environ["TRAINING_ROLE"], job.index) == (role, number):
        os.kill(os.getpid(), signal.SIGKILL)
    sys.exit() if job.servers and not job.is_server else time.sleep(1000)  # some have finished, and some never would

total = None
if job.is_server:
    from headrace.distributed.server import Server

    Server(job.servers[job.index], range(job.trainers)).serve()
elif job.servers:
    from headrace.distributed.client import Servers

    servers = Servers(job.servers, job.index, job.trainers)
    total = sum(gift for gift, _ in servers.gather(job.index + 1).values())
    servers.leave()
else:
    from headrace.distributed.ring import current_ring

    [total] = current_ring().reduce([job.index + 1]).tolist()
seen = {name.removeprefix("HEADRACE_"): value for name, value in os.environ.items() if name.startswith("HEADRACE_")}
print("REPORT", json.dumps(seen | {"total": total, "arguments": sys.argv[4:], "note": os.environ.get("NOTE")}))
