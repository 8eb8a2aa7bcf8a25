"""Running scripts/train.py, and comparing what it gives with one process."""

import json
from functools import cache

import numpy as np
from distributed import models
from distributed.jobs import SCRIPTS, headrace

from headrace import fluid

alone = cache(models.alone)


def training(model, optimizer, **options):
    flags = [
        f"--{name.replace('_', '-')}={json.dumps(value) if isinstance(value, dict) else value}"
        for name, value in options.items()
    ]
    return headrace("run", SCRIPTS / "train.py", model, optimizer, *flags)


def losses_of(trainers):
    return [trainer.reports()[0] for trainer in trainers]


def assert_saved(folder, expected):
    saved = fluid.load_program_state(str(folder))
    assert saved.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(saved[name], value, rtol=1e-4, atol=1e-5, err_msg=name)


def assert_as_alone(jobs, trainers, model, optimizer):
    losses, values = alone(model, optimizer)
    np.testing.assert_allclose(np.mean(losses_of(trainers), axis=0), losses, atol=1e-5, rtol=0)
    assert_saved(jobs.folder / "saved0", values)


def unequal_batches(counts):
    """What one process must be fed to match trainers that take those numbers of steps."""
    return [
        [each for own, count in enumerate(counts) if step < count for each in models.batch(step)[own :: len(counts)]]
        for step in range(max(counts))
    ]
