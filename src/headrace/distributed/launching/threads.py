"""Dividing a machine's cores among a job's processes.

They are not pinned: two jobs on one machine would choose the same cores, and leave the others idle.
"""

import os
from contextlib import suppress

from headrace.runtime.cores import usable_cores


def thread_variables(cores: int) -> dict[str, str]:
    """Defaults for a process that may keep so many busy. Libraries that follow OpenMP's variable go on doing so."""
    share = str(max(cores, 1))
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return {"HEADRACE_THREADS": share, **dict.fromkeys(names, os.environ.get("OMP_NUM_THREADS") or share)}


def managed_share(local_ranks: int) -> int:
    """The cores of a rank that a process manager has started, and may have bound to its own already."""
    if (given := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal() and "SLURM_STEP_NUM_TASKS" in os.environ:
        return min(usable_cores(), int(given))
    with suppress(AttributeError, OSError):
        if os.sched_getaffinity(0) < (managers := os.sched_getaffinity(os.getppid())):
            return min(usable_cores(), len(managers) // local_ranks)
    return usable_cores() // local_ranks
