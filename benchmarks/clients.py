"""Sentences a second for jieba in Paddle mode and for LAC, on headrace and on the original.

    python benchmarks/clients.py [--fluid-path FOLDER]

PRODUCT_PYTHON, by default this interpreter, has headrace and both clients. FLUID_PYTHON has Fluid 1.8.5. It finds the
clients in FOLDER, if they were put there with `pip install --no-deps --target FOLDER jieba==0.42.1 lac==2.1.2`.
"""

import argparse
import os
import sys
from pathlib import Path

from compare import FLUID, PRODUCT, run
from workloads import describe_machine

WITH_CLIENTS = Path(__file__).with_name("with_clients.py")
JOBS = [("jieba", mode, 1) for mode in ("cut", "posseg")]
JOBS += [("lac", mode, batch) for batch in (1, 32) for mode in ("seg", "lac", "rank")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fluid-path", default="", metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    systems = {"headrace": [PRODUCT, "-m", "headrace", "run", WITH_CLIENTS]}
    if FLUID:
        systems["fluid"] = ["env", f"PYTHONPATH={args.fluid_path}", FLUID, WITH_CLIENTS]

    print(f"{describe_machine()}, {args.threads} threads", flush=True)
    for client, mode, batch in JOBS:
        best = dict.fromkeys(systems, 0.0)
        for _ in range(args.rounds):
            for who, command in systems.items():
                rate = run([*command, client, mode, f"--batch={batch}", f"--seconds={args.seconds}"], args.threads)
                best[who] = max(best[who], rate or sys.exit(1))
        rates = "".join(f"{who:>10}{rate:8.0f}/s" for who, rate in best.items())
        ratio = f"{best['headrace'] / best['fluid']:8.2f}x" if FLUID else ""
        print(f"{client:6}{mode:7}batch {batch:<3}{rates}{ratio}", flush=True)


if __name__ == "__main__":
    main()
