"""Print PyTorch's rate on large matrices, which stands for the most that the machine can do."""

import argparse
import json
import timeit

import numpy as np
import torch

SIDE = 2048

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--threads", type=int, default=2)
torch.set_num_threads(parser.parse_args().threads)
a, b, product = (torch.randn(SIDE, SIDE) for _ in range(3))
seconds = timeit.repeat(lambda: torch.mm(a, b, out=product), number=1, repeat=12)
print(json.dumps({"flops_per_second": 2 * SIDE**3 / np.percentile(seconds, 25)}))
