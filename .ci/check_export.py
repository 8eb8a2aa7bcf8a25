"""Exports the recorded cases to ONNX, and compares what ONNX Runtime gives with what Fluid and Caffe gave.

usage: headrace run .ci/check_export.py SHARED [NAME...]

A name may be a glob. Each case must match or be refused by name, and only those in REFUSED may be refused. Of a Fluid
training case, the forward program runs on its first batch. Of a Caffe case, the first forward pass is compared.
"""

import fnmatch
import json
import os
import runpy
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from headrace import fluid
from headrace.conversion import convert
from headrace.conversion.writing import write_onnx
from headrace.errors import ProgramError
from headrace.inference import Trained

SHARED = Path(sys.argv[1]).resolve()
FLUID, CAFFE = (runpy.run_path(str(SHARED / name / "check_cases.py")) for name in ("fluid", "caffe"))

REFUSED = {"ssd_infer": "detection_map", "layer_python": "Python"} | dict.fromkeys(["ctr_dnn", "dcn", "deepfm"], "auc")
"""With the operator or layer that the error must name."""

LARGE = ("public_alexnet", "public_caffenet", "public_fcn8s", "public_vgg16_v1")
"""Each takes as long as all the small ones, so they run only if they are named."""


def session_of(path):
    onnx.checker.check_model(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(session, feeds):
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feeds)))


def check_fluid(folder, case, scratch, fetches):
    program = FLUID["load_program"](folder / "forward.pb.gz")
    if case["modes"] == ["replay"]:  # its forward pass is rewritten for training, as by quantization
        program = FLUID["load_program"](folder / "train.pb.gz")._prune_with_input(case["feeds"], fetches)
    feeds, expected, scope = dict(np.load(folder / "feeds.npz")), dict(np.load(folder / "expected.npz")), fluid.Scope()
    for name, rule in case["parameters"].items():
        scope.declare(name).assign(FLUID["initial_value"](name, rule))
    for name, state in case["state"].items():
        scope.declare(name).assign(np.full(state["shape"], state["value"], state["dtype"]))
    fluid.io.prepend_feed_ops(program, case["feeds"])
    fluid.io.append_fetch_ops(program, fetches)
    for name in case["feeds"]:  # a declaration is only a hint to Fluid, and ONNX enforces it
        var, fed = program._desc.blocks[0].vars[name], feeds[f"0/{name}"]
        declared = var.shape if len(var.shape) == fed.ndim else (-1,) * fed.ndim
        var.shape = tuple(size if size == actual else -1 for size, actual in zip(declared, fed.shape))
        var.lod_level = len(FLUID["read_lod"](feeds, f"0/{name}"))
    write_onnx(Trained(program._desc, scope, folder.name), path := scratch / "model.onnx")
    session = session_of(path)

    for step in range(case["steps"] if "inference" in case["modes"] else 1):
        given, got = {name: feeds[f"{step}/{name}"] for name in case["feeds"]}, {}
        for name in case["feeds"]:
            for depth, lengths in enumerate(reversed(FLUID["read_lod"](feeds, f"{step}/{name}")), 1):
                given[name + ".offsets" * depth] = np.cumsum([0, *lengths])
        results = run(session, given)
        for name in fetches:
            levels = sorted((each for each in results if each.startswith(f"{name}.offsets")), reverse=True)
            got |= {f"{step}/{name}/lod{level}": np.diff(results[each]) for level, each in enumerate(levels)}
            got[f"{step}/{name}"] = results[name]
            FLUID["compare_fetch"](f"{step}/{name}", got, expected, case["tolerances"]["fetch"][step])


def is_for_inference(folder, case):
    """Whether it runs a net that takes inputs, and is the same in both phases or is in that of testing."""
    ops, text = case["ops"], (folder / "net.prototxt").read_text("utf-8")
    in_training = ops[0].get("phase") == "TRAIN" and any(word in text for word in ('"BatchNorm"', '"Dropout"', "phase"))
    reads_data = any(word in text for word in ('Data"', '"HDF5Output"'))
    return ops[0]["op"] == "net" and not (in_training or reads_data)


def check_caffe(folder, case, scratch):
    """Sets the net up as the recording did, with headrace, to save its weights and get its inputs."""
    player, ops = CAFFE["Replay"](folder.name, case["fill"]), case["ops"]
    forward = next(index for index, op in enumerate(ops) if op["op"] == "forward")
    definition, weights, path = folder / "net.prototxt", scratch / "net.caffemodel", scratch / "model.onnx"
    if folder.name in REFUSED:
        weights.touch()
        convert([definition, weights], "onnx", path)
    os.chdir(folder)
    for op in ops[:forward]:
        getattr(player, f"op_{op['op']}")(**{key: value for key, value in op.items() if key != "op"})
    net = player.net
    net.save(str(weights))
    for name in net.inputs:
        player.fill(f"input/{name}", net.blobs[name].data)
    feeds, outputs = {name: np.array(net.blobs[name].data) for name in net.inputs}, list(net.outputs)
    net = player.net = None
    convert([definition, weights], "onnx", path)
    results, expected = run(session_of(path), feeds), dict(np.load(folder / "expected.npz"))
    assert len(results) == len(outputs), f"the outputs are {list(results)}, and not {outputs}"
    for name, result in zip(outputs, results.values()):
        if "_split_" in (key := f"{forward}/data/{name}"):  # which are not recorded
            continue
        recorded = {each: value for each, value in expected.items() if each.partition("#")[0] == key}
        is_scalar = key in recorded and not recorded[key].ndim
        CAFFE["compare"](CAFFE["digest"](key, result.reshape(()) if is_scalar else result), recorded, case["tolerance"])


def check(folder):
    case, began, name = json.loads((folder / "case.json").read_text("utf-8")), time.process_time(), folder.name
    is_fluid = "modes" in case
    kind = "Caffe" if not is_fluid else "Fluid inference" if "inference" in case["modes"] else "Fluid forward"
    if not (is_fluid or is_for_inference(folder, case)):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        try:
            try:
                arguments = folder, case, Path(scratch)
                check_fluid(*arguments, case["fetches"]) if is_fluid else check_caffe(*arguments)
                assert name not in REFUSED, "it was to be refused"
                verdict = "match"
            except ProgramError as error:
                if name not in REFUSED or REFUSED[name] not in str(error):
                    raise
                if is_fluid:  # only its metrics are refused
                    check_fluid(*arguments, case["fetches"][:1])
                verdict = "refused"
        except Exception as error:
            verdict = f"FAILED {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    print(f"{name}: {verdict} ({time.process_time() - began:.1f} s)", flush=True)
    return kind, verdict.split()[0]


def main():
    folders = sorted(path.parent for path in SHARED.glob("*/cases/*/case.json"))
    globs = sys.argv[2:] or [each.name for each in folders if each.name not in LARGE]
    chosen = [each for each in folders if any(fnmatch.fnmatchcase(each.name, glob) for glob in globs)]
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        counts = Counter(filter(None, pool.map(check, chosen)))
    for (kind, verdict), count in sorted(counts.items()):
        print(f"{kind}: {count} {verdict}")
    return not counts or any(verdict == "FAILED" for _, verdict in counts)


if __name__ == "__main__":
    sys.exit(main())
