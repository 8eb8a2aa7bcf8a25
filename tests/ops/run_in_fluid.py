"""The half of record.py that runs under the original, on Python 3.7: reads jobs as JSON, and writes the results."""

import json
import sys
from pathlib import Path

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
        added = block.desc.append_op()
        added.copy_from(desc)
        added.infer_var_type(block.desc)  # a sparse gradient is selected rows
    block._sync_with_cpp()


def read(scope, name, dtype):
    """Selected rows come back dense."""
    try:
        tensor = scope.find_var(name).get_tensor()
    except fluid.core.EnforceNotMet:
        selected = scope.find_var(name).get_selected_rows()
        values = np.array(selected.get_tensor())
        dense = np.zeros((selected.height(), *values.shape[1:]), values.dtype)
        np.add.at(dense, selected.rows(), values)
        return dense
    if dtype and not tensor._is_initialized() and 0 in tensor.shape():
        return np.zeros(tensor.shape(), dtype)  # XShape has a shape and no storage
    return np.array(tensor)


def feed(block, scope, name, arrays):
    """The names of the parts are those of structure.py."""
    array, selected = arrays[name], f"{name}:rows" in arrays
    if selected:
        holder, height = scope.var(name).get_selected_rows(), arrays[f"{name}:height"].item()
        holder.set_rows(arrays[f"{name}:rows"].tolist())
        holder.set_height(height)
        declared = {"shape": (height, *array.shape[1:]), "type": fluid.core.VarDesc.VarType.SELECTED_ROWS}
    else:
        holder, lod = scope.var(name), [each.tolist() for part, each in arrays.items() if part.startswith(f"{name}:")]
        holder.get_tensor().set_lod(lod)
        declared = {"shape": array.shape, "lod_level": len(lod)}
    holder.get_tensor().set(array, fluid.CPUPlace())
    block.create_var(name=name, dtype=array.dtype, persistable=True, **declared)


def run(job):
    block, scope = fluid.Program().global_block(), fluid.Scope()
    arrays = {name: np.array(values, dtype).reshape(shape) for name, (dtype, shape, values) in job["feeds"].items()}
    for name in arrays:
        if ":" not in name:
            feed(block, scope, name, arrays)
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
    found = {name: read(scope, name, job["results"].get(name)) for name in [*job["results"], *job["gradients"]]}
    for name in job["results"]:
        if block.var(name).type == fluid.core.VarDesc.VarType.LOD_TENSOR:
            for number, level in enumerate(scope.find_var(name).get_tensor().lod()):
                found[f"{name}:{number}"] = np.array(level, np.int64)
    return found


def passed_offsets(job):
    """With the inputs marked, the offsets of each output. Those that do not cover its rows are of no use."""
    found = run({**job, "feeds": {**job["feeds"], **job["marks"]}, "gradients": []})
    levels = {name: found[f"{name}:0"].tolist() for name in job["results"] if f"{name}:0" in found}
    return {f"{name}:0": level for name, level in levels.items() if level[-1] == len(found[name])}


if __name__ == "__main__":
    arrays, offsets, failed = {}, {}, False
    for job in json.load(sys.stdin):
        try:
            arrays.update({f"{job['key']}/{name}": array for name, array in run(job).items()})
            if job["marks"]:
                offsets[job["key"]] = passed_offsets(job)
        except Exception as error:
            failed = True
            print(f"Fluid cannot run {job['label']}:", str(error).split("Summary:")[-1].strip("-\n "), file=sys.stderr)
    np.savez_compressed(sys.argv[1], **arrays)
    if offsets:
        lines = ",\n".join(f'"{key}": {json.dumps(each)}' for key, each in offsets.items())
        Path(sys.argv[1]).with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
    sys.exit(failed)
