"""Finding the other solvers of this process's job."""

from headrace.caffe.logs import keep_quiet
from headrace.caffe.parallel.places import is_root, parallel_job
from headrace.caffe.parallel.ring import RingTeam
from headrace.caffe.parallel.team import Team
from headrace.caffe.parallel.worker import WorkerTeam
from headrace.distributed.ring import join_ring


def join_team() -> Team:
    """Waits for the others. A master has no team: they come to it."""
    keep_quiet(not is_root())
    if (job := parallel_job()) is None or job.is_server:
        return Team()
    return WorkerTeam(job) if job.servers else RingTeam(join_ring(job.index, job.trainers))
