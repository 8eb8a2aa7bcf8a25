"""Every operator's kernels are compiled by NVRTC and run: on a GPU, or else on its stand-in."""

import pytest
from ops import test_compiled

from headrace.execution.devices import Choice, using


@pytest.mark.cuda
@pytest.mark.parametrize("cases", list(test_compiled.batches()))
def test_cuda_matches_the_interpreter(cases):
    with using(Choice.named("cuda")):
        test_compiled.test_compiled_matches_interpreted(cases)
