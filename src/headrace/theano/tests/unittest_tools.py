"""`theano.tests.unittest_tools`."""

from typing import Any

import numpy as np

from headrace.theano import gradient_tools
from headrace.theano.settings import config


def fetch_seed(pseed: Any = None) -> int | None:
    seed = config.unittests.rseed if pseed is None else pseed
    return None if seed == "random" else int(seed)


def seed_rng(pseed: Any = None) -> int | None:
    np.random.seed(seed := fetch_seed(pseed))
    return seed


def verify_grad(op: Any, pt: Any, n_tests: int = 2, rng: Any = None, *args: Any, **kwargs: Any) -> None:
    gradient_tools.verify_grad(op, pt, n_tests, rng or np.random.RandomState(fetch_seed()), *args, **kwargs)
