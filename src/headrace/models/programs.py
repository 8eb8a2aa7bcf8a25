"""A recipe's Programs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from headrace import fluid
from headrace.errors import Origin, working_for
from headrace.fluid import Program, Variable, layers
from headrace.fluid.io.inference import MODEL_FILE, append_fetch_ops, prepend_feed_ops
from headrace.fluid.io.variables import get_program_persistable_vars, write_variables
from headrace.models.recipe import Outputs, Recipe

_WARM_UP = 0.05


@contextmanager
def building(seed: int = 0) -> Iterator[tuple[Program, Program]]:
    """A main and a startup program, in which the same calls always give the same names."""
    main, startup = Program(), Program()
    main.random_seed = startup.random_seed = seed + 1  # 0 would mean none
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        yield main, startup


@contextmanager
def made_by(function: Callable[..., Any]) -> Iterator[None]:
    """Under a command there is no script, so operators name this function as the Python that made them."""
    token = working_for.set(Origin(function.__code__.co_filename, function.__code__.co_firstlineno))
    try:
        yield
    finally:
        working_for.reset(token)


def seed_each_apart(startup: Program) -> None:
    """As in Fluid, a program's seed would give all the weights of one shape the same values."""
    seeds = np.random.default_rng(startup.random_seed)
    for op in startup.global_block().ops:
        if op.has_attr("seed"):
            op._set_attr("seed", int(seeds.integers(1, 2**31)))


def learning_rate(recipe: Recipe[Any], steps: int) -> Variable:
    falling = layers.polynomial_decay(recipe.learning_rate, max(steps, 1), 0.0)
    warm_up = int(steps * _WARM_UP) + 1
    return layers.linear_lr_warmup(falling, warm_up, recipe.learning_rate / warm_up, recipe.learning_rate)


def inference_program(build: Callable[[], Outputs]) -> Program:
    """With its outputs under their own names, which a server's clients see."""
    with building() as (program, _):
        block, outputs = program.global_block(), build()
        for name, value in outputs.items():
            layers.assign(value, block.create_var(name=name, dtype=value.dtype, lod_level=value.lod_level))
    inputs = [name for name, var in block.vars.items() if var.is_data]
    program = program.clone(for_test=True)
    prepend_feed_ops(program, inputs)
    append_fetch_ops(program, list(outputs))
    return program


def save(program: Program, folder: Path) -> None:
    """With the values that the global scope has now."""
    variables = [var._desc for var in get_program_persistable_vars(program)]
    write_variables(folder, variables, None, {folder / MODEL_FILE: program._desc}, has_counts=False)
