"""A job as a batch script: a loop around srun, which starts a launcher for each process."""

import math
import os
import re
import shlex
import sys
from dataclasses import dataclass

from headrace.distributed.clusters.request import Request
from headrace.distributed.clusters.tools import hand_over
from headrace.errors import ProgramError

# The task is a function, since srun would take a lone `:` among the arguments for its own.
_SCRIPT = """\
#!/bin/bash
{directives}

task() {{
{task}
}}

cd {folder} || exit
HEADRACE_TOKEN=$({python} -I -c 'import secrets; print(secrets.token_urlsafe(32))') || exit
export HEADRACE_TOKEN HEADRACE_RESTARTS=${{SLURM_RESTART_COUNT:-0}}
until srun --mpi="${{SLURM_MPI_TYPE:-none}}" --export=ALL --kill-on-bad-exit=1 --wait=0 \\
    --ntasks={request.processes} --cpus-per-task={request.cpus} bash -c "$(declare -f task); task"; do
  status=$?
  ((HEADRACE_RESTARTS++ < {request.max_restarts})) || exit $status
  echo "headrace: restart $HEADRACE_RESTARTS of {request.max_restarts}, because srun exited with status $status" >&2
done
"""


@dataclass(frozen=True)
class Slurm:
    request: Request

    def text(self) -> str:
        request, folder = self.request, os.getcwd()
        checkpoints = request.checkpoint_dir
        if request.wants_checkpoints and not checkpoints:
            checkpoints = os.path.join(folder, f"{request.name}-checkpoints")
        command = [sys.executable, "-m", "headrace", "launch"]
        command += [f"--checkpoint-dir={checkpoints}"] if checkpoints else []
        task = [f"export {name}={_quoted(value)}" for name, value in request.environment.items()]
        task.append(" ".join(["exec", *map(_quoted, [*command, *request.launch_words])]))
        return _SCRIPT.format(
            directives="\n".join(f"#SBATCH {each}" for each in self._directives()),
            task="\n".join(f"  {line}" for line in task),
            folder=_quoted(folder),
            python=_quoted(sys.executable),
            request=request,
        )

    def submit(self, text: str) -> tuple[str, str]:
        """Returns the commands that follow the job, and that cancel it."""
        number, _, cluster = hand_over(["sbatch", "--parsable"], text).strip().rpartition("\n")[2].partition(";")
        job = f"{number} --clusters={cluster}" if cluster else number
        return f"squeue --jobs {job}; tail -F {self.request.name}-{number}.out", f"scancel {job}"

    def _directives(self) -> list[str]:
        request = self.request
        if request.queue is not None and not re.fullmatch(r"[\w.+,-]+", request.queue, re.ASCII):
            raise ProgramError(f"--queue must name partitions, in letters, digits and _.+-, not {request.queue!r}")
        values = {
            "job-name": request.name,
            "dependency": "singleton",  # two jobs of one name would share their checkpoints
            "output": f"{request.name}-%j.out",
            "open-mode": "append",
            "partition": request.queue,
            "time": request.seconds and math.ceil(request.seconds / 60),
            "ntasks": request.processes,
            "cpus-per-task": request.cpus,
            "mem-per-cpu": request.mebibytes and f"{math.ceil(request.mebibytes / request.cpus)}M",
            "gpus-per-task": request.gpus,
        }
        requeue = "--requeue" if request.max_restarts else "--no-requeue"
        return [*(f"--{name}={value}" for name, value in values.items() if value), requeue]


def _quoted(word: str) -> str:
    """On one line, since sbatch looks for directives at the start of each, and refuses a carriage return."""
    if word.isprintable():
        return shlex.quote(word)
    characters = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(characters)}'"
