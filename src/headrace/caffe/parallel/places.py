"""Which of several solvers this process runs: what its job says, or what a script sets before it uses `NCCL`."""

from headrace.caffe.shares import Share
from headrace.distributed.job import Job, current_job
from headrace.errors import user_line

_chosen: dict[str, int] = {}


def parallel_job() -> Job | None:
    """The job in which solvers train together, unless the process is alone or has chosen to be."""
    job = current_job()
    return job if job.servers or (job.trainers > 1 and _chosen.get("count") != 1) else None


def master_job() -> Job | None:
    """The job, if this process is one of its masters."""
    return job if (job := current_job()).is_server else None


def solver_count() -> int:
    return job.trainers if (job := parallel_job()) else _chosen.get("count", 1)


def solver_rank() -> int:
    """A master has the rank 0, though it is not the root."""
    if job := parallel_job():
        return 0 if job.is_server else job.index
    return _chosen.get("rank", 0)


def is_root() -> bool:
    """Whether this is the process that logs, tests and takes snapshots."""
    return solver_rank() == 0 and master_job() is None


def own_share() -> Share:
    rank, count = solver_rank(), solver_count()
    if rank >= count:
        raise user_line().error(f"the solver's rank is {rank}, but the count of solvers is only {count}")
    return Share(rank, count)


def set_solver_count(count: int) -> None:
    """On a ring, 1 makes this process train by itself."""
    job = current_job()
    if count < 1:
        raise user_line().error(f"the count of solvers must be at least 1, not {count}")
    if count != job.trainers and (job.servers or (job.trainers > 1 and count > 1)):
        raise user_line().error(f"this job was started with {job.trainers} solvers, so their count cannot be {count}")
    _chosen["count"] = count


def set_solver_rank(rank: int) -> None:
    if rank < 0:
        raise user_line().error(f"a solver's rank must be at least 0, not {rank}")
    if not parallel_job():
        _chosen["rank"] = rank
    elif rank != solver_rank():
        raise user_line().error(f"this process was started as solver {solver_rank()}, so its rank cannot be {rank}")


def set_multiprocess(multiprocess: bool) -> None:
    """It has no effect: each solver has its own process."""
