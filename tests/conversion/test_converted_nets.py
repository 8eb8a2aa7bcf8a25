import ast
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conversion import run_converted
from conversion.run_converted import by_model, by_python, fine_tune, require_same

from headrace import caffe, fluid
from headrace.conversion import convert
from headrace.errors import ProgramError

NETS = sorted(path.stem for path in Path(__file__).with_name("nets").iterdir())
BATCH = 3
SPECIAL_FEEDS = {"index": [2, 0, 2], "regions": [[2, 0, 0, 5, 5], [0, 1, 2, 4, 5], [2, 3, 0, 4, 2]]}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """Gives a net's folder, and what the Caffe net makes of a batch of another size than it declares."""
    root, made = tmp_path_factory.mktemp("converted"), {}

    def case(name):
        definition, random = Path(__file__).with_name("nets") / f"{name}.prototxt", np.random.default_rng(0)
        net = caffe.Net(definition, caffe.TEST)
        for layer, blobs in net.params.items():
            for blob in blobs:
                blob.data[...] = random.uniform(*(0.5, 2) if layer in ("bn2", "psp") else (-0.5, 0.5), blob.shape)
        net.save(root / f"{name}.caffemodel")
        assert convert([definition, root / f"{name}.caffemodel"], "fluid", root / name) == []
        feed = {}
        for key in net.inputs:
            shape = (BATCH, 2, 13, 7) if name == "segmenter" else (BATCH, *net.blobs[key].shape[1:])
            feed[key] = np.float32(SPECIAL_FEEDS.get(key, random.normal(size=shape)))
            net.blobs[key].reshape(*shape)
        expected = {key: values.copy() for key, values in net.forward(**feed).items()}
        return SimpleNamespace(folder=root / name, feed=feed, expected=expected, net=net)

    return lambda name: made.get(name) or made.setdefault(name, case(name))


@pytest.mark.parametrize("name", NETS)
def test_the_model_and_the_python_give_caffes_numbers(converted, name):
    case = converted(name)
    require_same(case.folder, case.feed, case.expected)
    ast.parse((case.folder / "net.py").read_text(), feature_version=(3, 7))


def test_the_detectors_outputs_cover_its_special_cases(converted):
    found, inside_out, none = (rows[0, 0] for rows in converted("detector").expected.values())
    assert len(found) == 9 * BATCH and (inside_out[:, 5] < inside_out[:, 3]).any() and (none[:, 1:] == -1).all()


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="set FLUID_PYTHON to a Python that has Fluid 1.8.5")
def test_the_original_runs_and_trains_them(converted):
    labels = {"classifier": np.int64([[0], [1], [2]]), "segmenter": converted("segmenter").expected["score"] + 1}
    for name, case in zip(NETS, map(converted, NETS)):
        arrays = {f"i:{key}": each for key, each in case.feed.items()}
        arrays |= {f"o:{key}": each for key, each in case.expected.items()}
        np.savez(f"{case.folder}.npz", **arrays, **{"label": labels[name]} if name in labels else {})
    command = [os.environ["FLUID_PYTHON"], run_converted.__file__, *(converted(name).folder for name in NETS)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_python_has_a_call_for_each_layer_that_a_person_would_write(converted):
    source = (converted("classifier").folder / "net.py").read_text()
    [build] = [each for each in ast.parse(source).body if getattr(each, "name", "") == "build"]
    lines = [ast.unparse(each) for each in build.body]
    assert lines[0] == (
        "conv1_7x7_s2 = layers.conv2d(data, num_filters=4, filter_size=3, padding=1, "
        "param_attr=param('conv1_7x7_s2_weights', lr_mult=0), "
        "bias_attr=param('conv1_7x7_s2_bias', lr_mult=2, decay_mult=0), act='relu')"
    )
    assert lines[4].startswith("conv2 = layers.batch_norm(conv2, is_test=is_test, param_attr=param('scale2_scale')")
    functions = "conv2d lrn pool2d conv2d batch_norm elementwise_add pool2d reshape fc prelu dropout fc softmax"
    assert [each.value.func.attr for each in build.body[:-1]] == functions.split()


def test_the_example_in_the_python_fine_tunes(converted):
    case = converted("classifier")
    _, before = fine_tune(case.folder, [])
    losses, after = fine_tune(case.folder, [case.feed | {"label": np.int64([[0], [1], [2]])}] * 30)
    assert np.mean(losses[-10:]) < np.mean(losses[:10])
    np.testing.assert_array_equal(before["fc2_weights"], case.net.params["fc2"][0].data.T)
    assert [name for name in before if np.array_equal(before[name], after[name])] == ["conv1_7x7_s2_weights"]


def test_dropout_is_active_in_training(converted):
    case = converted("classifier")
    with run_converted.afresh() as exe:
        net = run_converted.module(case.folder)
        output = net.build(*net.inputs())
        fluid.io.load_params(exe, str(case.folder))
        assert not np.array_equal(*(exe.run(feed=case.feed, fetch_list=[output]) for _ in range(2)))


def test_sizes_that_the_net_fixes_are_checked(converted):
    for run in by_model, by_python:
        with pytest.raises(ProgramError, match=r"data.*\[-1, 3, 12, 12\]"):
            run(converted("classifier").folder, {"data": np.zeros((1, 3, 12, 13), "float32")})
