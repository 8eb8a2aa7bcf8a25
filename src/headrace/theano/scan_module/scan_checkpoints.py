"""A scan that gives only some of its steps."""

from collections.abc import Callable
from typing import Any

from headrace.theano.problems import problem
from headrace.theano.scan_module.scan import scan
from headrace.theano.tensor.creation import arange
from headrace.theano.tensor.elemwise import minimum
from headrace.theano.updates import OrderedUpdates


def scan_checkpoints(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    name: str | None = None,
    n_steps: Any = None,
    save_every_N: int = 10,
    padding: bool = True,
) -> tuple[Any, OrderedUpdates]:
    """Every Nth step and the last. It takes as much memory as `scan`. `name` and `padding` have no effect."""
    if save_every_N < 1:
        raise problem(ValueError, f"save_every_N must be positive, got {save_every_N}")
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, n_steps, return_list=True)
    count = stacks[0].shape[0]
    steps = minimum(arange(save_every_N, count + save_every_N, save_every_N), count) - 1
    kept = [each[steps] for each in stacks]
    return kept if len(kept) > 1 else kept[0], updates
