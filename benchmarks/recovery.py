"""Kill a job's processes at random moments, and compare its last bits with those of an undisturbed run. Linux only.

python benchmarks/recovery.py [--kills 30] [--every 5] [ring] [servers]
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

JOB = Path(__file__).with_name("with_kills.py")
SHAPES = {"ring": ["--nproc", "2"], "servers": ["--servers", "2", "--trainers", "2"]}
VICTIMS = {"ring": ["rank"], "servers": ["trainer", "server"]}
MOMENTS = ["in a save", "in training", "in training", "in a save", "while starting"]
CHECKPOINTS = "headrace-checkpoint-*"
MOST_SECONDS = 120


class Job:
    """Under the launcher. What it knows comes from the lines that the job prints."""

    def __init__(self, shape, epochs, options):
        command = [sys.executable, "-m", "headrace", "launch", *SHAPES[shape], *options, JOB, str(epochs)]
        self._launcher = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.size = sum(map(int, SHAPES[shape][1::2]))
        self.log, self.bits, self.processes = [], {}, {}
        self.restarts = self.restores = self.steps = 0
        self._listener = threading.Thread(target=self._listen)
        self._listener.start()

    def _listen(self):
        for line in self._launcher.stdout:
            self.log.append(line)
            if line.startswith("headrace: restart"):
                ended, self.processes, self.steps = self.processes, {}, 0
                self.restarts += 1
                for descriptor in ended.values():
                    os.close(descriptor)
            elif found := re.match(r"\[(\w+ \d+)\] (process|step|bits|headrace: restored) (.*)", line):
                name, kind, text = found.groups()
                if kind == "process":
                    with suppress(ProcessLookupError):
                        self.processes[name] = os.pidfd_open(int(text))  # which no later process can inherit
                elif kind == "bits":
                    self.bits[name] = json.loads(text)
                self.steps += kind == "step" and name.endswith(" 0")
                self.restores += kind == "headrace: restored"

    def wait_until(self, condition):
        """Whether that came before the job's end."""
        deadline = time.monotonic() + MOST_SECONDS
        while not condition():
            if not self._listener.is_alive():
                return False
            if time.monotonic() > deadline:
                self.fail("the job hangs")
            time.sleep(0.001)
        return True

    def last_bits(self):
        self.wait_until(lambda: False)
        if self._launcher.wait() or not self.bits:
            self.fail("the job failed")
        return self.bits

    def fail(self, reason):
        self._launcher.terminate()
        self._launcher.wait()
        sys.exit("".join([*self.log[-60:], reason]))


def kill(job, folder, kind, moment, start_seconds):
    """Returns when it really was, or None if the job had ended."""
    restarts, earlier = job.restarts, set(folder.glob(CHECKPOINTS))

    def saving():
        return {path for path in set(folder.glob(CHECKPOINTS)) - earlier if not (path / "manifest.json").exists()}

    if not job.wait_until(lambda: len(job.processes) == job.size):
        return None
    victim = random.choice([descriptor for name, descriptor in job.processes.items() if name.startswith(kind)])
    if moment == "while starting":
        time.sleep(random.uniform(0, start_seconds))
    else:
        steps = random.randint(1, 12)
        job.wait_until(lambda: job.steps >= steps and (moment == "in training" or saving()))
        time.sleep(random.uniform(0, 0.01))
    begun, has_trained = saving(), job.steps > 0
    try:
        signal.pidfd_send_signal(victim, signal.SIGKILL)
    except ProcessLookupError:
        return None
    # A folder that was there before the signal, and has no manifest after it, was being written meanwhile.
    moment = "in a save" if begun & saving() else "in training" if has_trained else "while starting"
    return moment if job.wait_until(lambda: job.restarts > restarts) else None


def trial(shape, kills, every):
    epochs, counts, restores = kills + 1, Counter(), 0
    began, job = time.monotonic(), Job(shape, epochs, [])
    job.wait_until(lambda: job.steps)
    start_seconds, expected = time.monotonic() - began, job.last_bits()
    plan = zip(cycle(VICTIMS[shape]), cycle(MOMENTS))
    while (left := kills - counts.total()) > 0:  # a job may finish before it has had them all
        with tempfile.TemporaryDirectory() as folder:
            options = ["--max-restarts", str(left), "--checkpoint-dir", folder, "--checkpoint-every", every]
            job = Job(shape, epochs, options)
            for _, (kind, moment) in zip(range(left), plan):
                if (moment := kill(job, Path(folder), kind, moment, start_seconds)) is None:
                    break
                counts[kind, moment] += 1
            if (found := job.last_bits()) != expected:
                wrong = [f"{who}: {x}" for who, bits in expected.items() for x in bits if found[who][x] != bits[x]]
                job.fail(f"these differ from an undisturbed run's: {wrong}")
            restores += job.restores
    listed = ", ".join(f"{count} of a {kind} {moment}" for (kind, moment), count in sorted(counts.items()))
    variables = sum(map(len, expected.values()))
    print(f"{shape}: {kills} kills ({listed}), {restores} restores, the same bits in {variables} variables")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--kills", type=int, default=30, help="for each shape of job")
    parser.add_argument("--every", default="5", help="the interval of the checkpoints")
    arguments = parser.parse_args()
    for each in arguments.shapes:
        trial(each, arguments.kills, arguments.every)
