"""What the tests of `headrace submit` share."""

import subprocess

from distributed.jobs import SCRIPTS, headrace

MORTAL = SCRIPTS / "mortal.py"
AWKWARD = ["$(HEADRACE_TOKEN)", "$$ $HOME `id` \\ '\"", "y", "1e3", "0o7", "~", "", ":", "--", "--name", "é😀"]
AWKWARD += ["a\r\n#SBATCH --hold\n#PBS -h\n---\n", "{request} %j\t\x85"]
"""Words that YAML, the kubelet, sbatch, srun or a shell would like to read."""
NOTE = "".join(AWKWARD)


def submit(options, *program):
    return headrace("submit", *options.split(), f"--env=NOTE={NOTE}", *map(str, program))


def printed(command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=90, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def require_text_unchanged(seen):
    assert (seen["arguments"], seen["note"]) == (AWKWARD, NOTE)
