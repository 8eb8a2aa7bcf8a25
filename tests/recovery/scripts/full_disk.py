"""Trains while the file system at `disk` fills up, and then has room again."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from headrace import fluid

weight = fluid.layers.create_parameter([20_000], "float32", default_initializer=fluid.initializer.Constant(0))
fluid.optimizer.SGD(1).minimize(fluid.layers.reduce_sum(weight))
executor, report = fluid.Executor(), {}
executor.run(fluid.default_startup_program())


def numbers():
    return sorted(int(path.name[-6:]) for path in Path("disk/saved").iterdir())


checkpoints = fluid.Checkpoints("disk/saved", every=1, keep=2)
for _, step in checkpoints.resume(range(5)):
    if step == 2:
        with open("disk/other", "wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(4096))
            file.truncate(file.tell() - 60_000)  # so that a save gets halfway
    executor.run()
try:
    checkpoints.save()
except OSError as error:
    report = {"error": str(error), "while full": numbers()}
checkpoints.restore()
report["restored"] = [checkpoints.step, np.array(fluid.global_scope().find_var(weight.name).get_tensor()).mean().item()]
Path("disk/other").unlink()
checkpoints.save()
print(json.dumps(report | {"afterwards": numbers()}))
