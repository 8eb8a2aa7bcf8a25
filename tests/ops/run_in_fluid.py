"""The half of record.py that runs under the original, on Python 3.7: reads jobs as JSON, and writes the results."""

import json
import sys

import numpy as np
from paddle import fluid


def append_gradient(block, op, job):
    """Fluid itself chooses the gradient operators, so the recording does not depend on ours."""
    wanted = set(job["gradients"]) | set(job["feeds"])
    unwanted = {name + "@GRAD" for name in op.input_arg_names} - wanted
    for desc in fluid.core.get_grad_op_desc(op.desc, unwanted, [])[0]:
        for name in desc.output_arg_names():
            if not block.has_var(name):
                block.create_var(name=name, persistable=True)
        block.desc.append_op().copy_from(desc)
    block._sync_with_cpp()


def read(scope, name, dtype):
    tensor = scope.find_var(name).get_tensor()
    if dtype and not tensor._is_initialized() and 0 in tensor.shape():
        return np.zeros(tensor.shape(), dtype)  # XShape has a shape and no storage
    return np.array(tensor)


def run(job):
    block, scope = fluid.Program().global_block(), fluid.Scope()
    for name, (dtype, shape, values) in job["feeds"].items():
        block.create_var(name=name, dtype=dtype, shape=shape, persistable=True)
        scope.var(name).get_tensor().set(np.array(values, dtype).reshape(shape), fluid.CPUPlace())
    for name in {name for names in job["outputs"].values() for name in names} - set(job["feeds"]):
        block.create_var(name=name, dtype=job["results"].get(name, "float32"), persistable=True)
    inputs, outputs = (
        {slot: [block.var(name) for name in names] for slot, names in job[side].items()}
        for side in ("inputs", "outputs")
    )
    op = block.append_op(type=job["type"], inputs=inputs, outputs=outputs, attrs=job["attrs"])
    if job["gradients"]:
        append_gradient(block, op, job)
    fluid.Executor(fluid.CPUPlace()).run(block.program, scope=scope)
    return {name: read(scope, name, job["results"].get(name)) for name in [*job["results"], *job["gradients"]]}


if __name__ == "__main__":
    arrays, failed = {}, False
    for job in json.load(sys.stdin):
        try:
            arrays.update({f"{job['key']}/{name}": array for name, array in run(job).items()})
        except Exception as error:
            failed = True
            print(f"Fluid cannot run {job['label']}:", str(error).split("Summary:")[-1].strip("-\n "), file=sys.stderr)
    np.savez_compressed(sys.argv[1], **arrays)
    sys.exit(failed)
