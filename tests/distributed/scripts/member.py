"""One process of a launched job, which does what its first argument names."""

import json
import os
import signal
import subprocess
import sys
import time

number = int(os.environ.get("PADDLE_TRAINER_ID", -1))
is_server = os.environ.get("TRAINING_ROLE") == "PSERVER"


def report(value):
    os.write(1, f"REPORT {json.dumps(value)}\n".encode())


def variables(*arguments):
    wanted = ("PADDLE_", "TRAINING_", "POD_", "FLAGS_", "HEADRACE_", "OMP_", "OPENBLAS_", "UCX_TLS", "SLURM_PROCID")
    report({name: value for name, value in os.environ.items() if name.startswith(wanted)} | {"arguments": arguments})


def ring():
    from headrace.distributed.ring import current_ring

    variables(*current_ring().reduce([number + 1]).tolist())


def with_servers():
    """The trainers swap their numbers through the servers."""
    from headrace.distributed.client import Servers
    from headrace.distributed.job import current_job
    from headrace.distributed.server import Server

    job = current_job()
    if job.is_server:
        Server(job.servers[job.index], range(job.trainers)).serve()
        variables()
    else:
        servers = Servers(job.servers, job.index, job.trainers)
        gifts = servers.gather(10 * job.index)
        servers.leave()
        variables(*(gift for gift, _ in gifts.values()))


def mpi4py(fate="sum"):
    if fate == "absent" and number == 1:
        return
    from mpi4py import MPI

    if fate == "abort" and number == 1:
        MPI.COMM_WORLD.Abort(7)
        time.sleep(1000)  # MPICH returns, and leaves it to the launcher to end this rank
    report([MPI.get_vendor()[0], MPI.COMM_WORLD.allreduce(number + 1)])


def chatter():
    for _ in range(200):
        for part in ("one ", str(number) * 5000, " line\n"):
            os.write(1, part.encode())
    os.write(2, b"\xff\xfe\r\n10%\r20%\rlast")


def endless_chatter():
    while True:
        print("more")


def fail(how):
    """Trainer 1 fails, and the others would go on for ever."""
    if number == 1 and not is_server:
        sys.exit(5) if how == "exit" else os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(1000)


def idle_servers():
    time.sleep(1000 * is_server)


def stubborn():
    """Rank 0 notes signals, and rank 1 ignores them and stops. Each has a grandchild in a session of its own."""

    def note(received, _):
        print("got", signal.Signals(received).name)
        os._exit(0)

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    subprocess.Popen(["sleep", "1000"], env={"PATH": os.environ["PATH"]})
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, note if number == 0 else signal.SIG_IGN)
    print("ready", number)
    if number == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(1000)


def leave_a_grandchild():
    subprocess.Popen(["sleep", "1000"], start_new_session=True)


globals()[sys.argv[1]](*sys.argv[2:])
