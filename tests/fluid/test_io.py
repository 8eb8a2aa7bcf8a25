import os
import shutil
import subprocess

import numpy as np
import pytest
from fluid import programs
from fluid.programs import RECORDED, classifier, predict, save_classifier

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.program import folders

SAVED = RECORDED / "saved"
FORMS = [("split",), ("combined", "model", "params")]


@pytest.fixture(autouse=True)
def on_the_interpreter():
    with interpreting():
        yield


@pytest.fixture
def model(executor):
    fetches = classifier(fluid)
    executor.run(fluid.default_startup_program())
    return fetches[0]


def state():
    return {name: np.array(tensor).tolist() for name, tensor in fluid.global_scope().tensors.items() if name[0] != "@"}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_predicts(folder, expected):
    for name, *filenames in FORMS:
        np.testing.assert_allclose(predict(fluid, folder / name, *filenames), expected, rtol=1e-5)


def test_a_model_saved_by_the_original_predicts_the_same():
    assert_predicts(SAVED, np.load(SAVED / "prediction.npy"))


def test_a_model_trained_and_saved_here_predicts_the_same(tmp_path):
    save_classifier(fluid, tmp_path)
    assert files(tmp_path).keys() == files(SAVED).keys() - {type(tmp_path)("prediction.npy")}
    assert_predicts(tmp_path, np.load(SAVED / "prediction.npy"))


def test_parameter_files_are_the_originals_byte_for_byte(model, executor, tmp_path):
    fluid.io.load_persistables(executor, SAVED, filename="persistables")
    fluid.io.save_persistables(executor, tmp_path, filename="persistables")
    fluid.io.save_params(executor, tmp_path / "split")
    assert files(tmp_path).items() <= files(SAVED).items() and len(files(tmp_path)) == 8


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="set FLUID_PYTHON to a Python that has Fluid 1.8.5")
@pytest.mark.parametrize("saved_here", [True, False])
def test_exchange_with_the_original(saved_here, tmp_path):
    def original(command):
        subprocess.run([os.environ["FLUID_PYTHON"], programs.__file__, command, tmp_path], check=True)

    save_classifier(fluid, tmp_path) if saved_here else original("save")
    original("predict")
    for theirs in np.load(tmp_path / "predictions.npy"):
        assert_predicts(tmp_path, theirs)


@pytest.mark.parametrize("filename", [None, "全部"])
def test_round_trip(model, executor, tmp_path, filename):
    fluid.layers.create_global_var([2], 3, "int64", persistable=True, name="块/count")
    executor.run(fluid.default_startup_program())
    saved = state()
    fluid.io.save_persistables(executor, tmp_path / "模型", filename=filename)
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(executor, str(tmp_path / "模型"), filename=filename)
        assert state() == saved


def test_round_trip_in_memory(executor):
    model, params = ((SAVED / "combined" / name).read_bytes() for name in ("model", "params"))
    program, feeds, _ = fluid.io.load_inference_model(None, executor, model, params)
    assert feeds == ["image"] and fluid.io.save_persistables(executor, None, program) == params


def test_saving_leaves_the_program_alone(model, executor, tmp_path):
    edits = model.block.program._desc.edits
    names = fluid.io.save_inference_model(tmp_path, "image", model, executor, program_only=True)
    assert names == ["save_infer_model/scale_0.tmp_0"] and model.block.program._desc.edits == edits
    assert os.listdir(tmp_path) == ["__model__"]
    with pytest.warns(UserWarning, match=r"also needs \['image'\]"):
        fluid.io.save_inference_model(tmp_path, [], model, executor)


DAMAGE = {
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "left over": lambda path: path.write_bytes(path.read_bytes() + b"\0"),
    "not a Fluid tensor": lambda path: path.write_text("version https://git-lfs.example/spec\n"),
    "the program declares": lambda path: shutil.copy(path.with_name("fc_0.b_0"), path),
    "No such file": lambda path: path.unlink(),
    "not a file": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_failed_load_names_the_file_and_changes_nothing(model, executor, tmp_path, message):
    folder = shutil.copytree(SAVED / "split", tmp_path / "model")
    DAMAGE[message](folder / "fc_0.w_0")
    before = state()
    for load in (fluid.io.load_params, lambda *_: fluid.io.load_inference_model(folder, executor)):
        with pytest.raises(ProgramError, match=message) as caught:
            load(executor, folder)
        path, _, problem = str(caught.value).partition(": ")
        assert path == str(folder / "fc_0.w_0") and "fc_0.w_0" in problem and state() == before


def test_a_bad_program_file_is_named(executor, tmp_path, monkeypatch):
    (tmp_path / "__model__").write_bytes((SAVED / "split" / "__model__").read_bytes()[:1000])
    with pytest.raises(ProgramError, match=r"__model__: .*cut off"):
        fluid.io.load_inference_model(tmp_path, executor)
    monkeypatch.setattr(folders, "MAX_PROGRAM_BYTES", 999)
    with pytest.raises(ProgramError, match=r"__model__: .*too large"):
        fluid.io.load_inference_model(tmp_path, executor)


def test_errors_in_a_loaded_model_name_the_file_and_the_operator(executor):
    program, _, fetches = fluid.io.load_inference_model(SAVED / "split", executor)
    program.global_block().var("image").desc.set_need_check_feed(False)
    with pytest.raises(ProgramError, match="__model__, operator 1: conv2d"):
        executor.run(program, {"image": np.ones((1, 2, 6, 6), "float32")}, fetches)


def test_a_failed_save_leaves_the_earlier_files(model, executor, tmp_path, monkeypatch):
    folder = shutil.copytree(SAVED / "split", tmp_path / "model")
    with fluid.scope_guard(fluid.Scope()), pytest.raises(ProgramError, match=r"cannot save conv2d_0\.w_0"):
        fluid.io.save_inference_model(folder, ["image"], [model], executor)

    def fill_the_disk(file, record):
        file.write(b"half")
        if record.array.shape == (3,):
            raise OSError("no space left")

    monkeypatch.setattr(folders, "write_tensor", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        fluid.io.save_inference_model(folder, ["image"], [model], executor)
    assert files(folder) == files(SAVED / "split")


def test_a_name_that_is_the_folder_of_another_saves_nothing(executor, tmp_path):
    for name in ("a", "a/b"):
        fluid.layers.create_global_var([1], 1, "float32", persistable=True, name=name)
    executor.run(fluid.default_startup_program())
    with pytest.raises(ProgramError, match="another variable needs it"):
        fluid.io.save_persistables(executor, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("op_type", "name", "value", "message"),
    [
        ("feed", "col", "first", "damaged: the attribute col"),
        ("conv2d", "op_role", [1], "damaged: the attribute op_role"),
        ("conv2d", "paddings", [2**30] * 2, "too large"),
    ],
)
def test_an_absurd_attribute_names_the_file(executor, tmp_path, op_type, name, value, message):
    path = shutil.copytree(SAVED / "split", tmp_path / "model") / "__model__"
    damaged = fluid.Program.parse_from_string(path.read_bytes())
    next(op for op in damaged.global_block().ops if op.type == op_type)._set_attr(name, value)
    path.write_bytes(damaged.desc.serialize_to_string())
    with pytest.raises(ProgramError, match=rf"__model__, operator \d: .*{message}"):
        program, _, fetches = fluid.io.load_inference_model(path.parent, executor)
        executor.run(program, {"image": np.ones((1, 1, 6, 6), "float32")}, fetches)


@pytest.mark.parametrize("name", ["../outside", "inner/../../outside", "{folder}/outside", "."])
@pytest.mark.parametrize("action", [fluid.io.save_persistables, fluid.io.load_persistables])
def test_names_cannot_leave_the_folder(executor, tmp_path, name, action):
    fluid.layers.create_global_var([1], 1, "float32", persistable=True, name=name.format(folder=tmp_path))
    executor.run(fluid.default_startup_program())
    with pytest.raises(ProgramError, match="does not name a file inside"):
        action(executor, tmp_path / "model")
    assert not files(tmp_path)
