"""The schedule for chains. Tasks share out the slabs, and each group has its usual schedule within one."""

from dataclasses import replace

from headrace.kernels.cpu.choice import in_one_kernel
from headrace.kernels.cpu.loops import task_count
from headrace.kernels.group import SLAB, Chain, share
from headrace.kernels.statements import TASK, Kernel, Loop, let
from headrace.kernels.target import Target
from headrace.sizes import clamp, total


def schedule_chain(chain: Chain, target: Target) -> Kernel:
    parts = [in_one_kernel(group, replace(target, threads=1)) for group in chain.groups]
    work, flops = (chain.slabs * total(sizes) for sizes in zip(*((part.work, part.flops) for part in parts)))
    tasks = clamp(task_count(work, target), 1, chain.slabs)
    body = [
        statement
        for part in parts
        for statement in ([let(TASK, 0), *part.body] if part.tasks == 1 else [Loop(TASK, 0, part.tasks, part.body)])
    ]
    scratch = [*chain.private, *(buffer for part in parts for buffer in part.scratch)]
    return Kernel("chain", [Loop(SLAB, *share(chain.slabs, TASK, tasks), body)], tasks, work, scratch, flops=flops)
