"""Times one recorded program. Runs on the original, and under `headrace run`. See recorded.py."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import paddle.fluid as fluid

SECONDS = 0.5


def prepare(folder):
    """Gives `step(i)`, and how many batches there are."""
    sys.path.insert(0, str(folder.parents[1]))
    import check_cases as recordings

    case, arrays = json.loads((folder / "case.json").read_text("utf-8")), dict(np.load(str(folder / "feeds.npz")))
    place, scope, trains = fluid.CPUPlace(), fluid.global_scope(), "replay" in case["modes"]
    executor = fluid.Executor(place)
    program = recordings.load_program(folder / ("train.pb.gz" if trains else "forward.pb.gz"))
    values = {name: recordings.initial_value(name, rule) for name, rule in case["parameters"].items()}
    if trains:
        executor.run(recordings.load_program(folder / "startup.pb.gz"))
    else:
        values.update({name: np.full(s["shape"], s["value"], s["dtype"]) for name, s in case["state"].items()})
    for name, value in values.items():
        scope.var(name).get_tensor().set(value, place)

    def tensor(key):
        lengths = recordings.read_lod(arrays, key)
        return fluid.create_lod_tensor(arrays[key], lengths, place) if lengths else arrays[key]

    feeds = [{name: tensor(f"{i}/{name}") for name in case["feeds"]} for i in range(case["steps"])]

    # With its cache, Fluid keeps tensor arrays from one run to the next, and a beam search then fails.
    may_cache = all(op.type != "beam_search_decode" for op in program.global_block().ops)

    def step(i):
        executor.run(program, feeds[i], case["fetches"], return_numpy=False, use_program_cache=may_cache)

    return step, len(feeds)


def main():
    start = time.perf_counter()
    step, batches = prepare(Path(sys.argv[1]).resolve())
    for i in range(batches):
        step(i)
    first, times = time.perf_counter() - start, []
    while len(times) < 2 or sum(times) < SECONDS:
        start = time.perf_counter()
        for i in range(batches):
            step(i)
        times.append(time.perf_counter() - start)
    print(json.dumps({"first_s": first, "step_ms": 1e3 * np.percentile(times, 25) / batches}))


if __name__ == "__main__":
    main()
