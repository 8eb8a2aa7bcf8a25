import os
import pickle
import shutil
import signal
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from fluid import checkpoints
from fluid.programs import RECORDED, fresh

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.program import folders

ORIGINALS = RECORDED / "checkpoint"


@pytest.fixture(autouse=True)
def on_the_interpreter():
    with interpreting():
        yield


@pytest.fixture
def program(executor):
    checkpoints.build(fluid)
    executor.run(fluid.default_startup_program())
    return fluid.default_main_program()


def listed(state):
    return {name: np.array(each).tolist() for name, each in state.items() if name[0] != "@"}


def state():
    return listed(fluid.global_scope().tensors)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_training_resumes_from_the_originals_checkpoint():
    checkpoints.resume(fluid, ORIGINALS)


def test_a_checkpoint_divides_its_variables_as_the_originals_does(tmp_path):
    checkpoints.save(fluid, tmp_path / "模型")
    for name in ("job.pdparams", "job.pdopt"):
        ours, theirs = (folders.read_state(each / name) for each in (tmp_path / "模型", ORIGINALS))
        assert {name: each.shape for name, each in ours.items()} == {name: each.shape for name, each in theirs.items()}
    with fresh(fluid):
        checkpoints.resume(fluid, tmp_path / "模型")


@pytest.mark.skipif("FLUID_PYTHON" not in os.environ, reason="set FLUID_PYTHON to a Python that has Fluid 1.8.5")
def test_the_original_resumes_from_ours(tmp_path):
    checkpoints.save(fluid, tmp_path)
    subprocess.run([os.environ["FLUID_PYTHON"], checkpoints.__file__, "resume", tmp_path], check=True)


@pytest.mark.parametrize("path", ["job", "job.pdparams", "job.pdmodel", "split", "combined"])
def test_every_form_is_loaded(program, executor, tmp_path, path):
    saved, variables = state(), fluid.io.get_program_persistable_vars(program)
    fluid.save(program, tmp_path / "job")
    fluid.io.save_persistables(executor, tmp_path / "split")
    fluid.io.save_persistables(executor, tmp_path, filename="combined")
    var_list = variables if path == "combined" else None
    with fluid.scope_guard(fluid.Scope()):
        fluid.load(program, tmp_path / path, var_list=var_list)
        assert state() == saved
    with fluid.scope_guard(fluid.Scope()):
        arrays = fluid.load_program_state(str(tmp_path / path), var_list)
        assert listed(arrays) == saved and state() == {} and arrays["steps"].flags.writeable
        fluid.set_program_state(program, arrays)
        assert state() == saved


def test_part_of_a_state_is_set_and_the_rest_is_named(program, executor, tmp_path):
    before = state()
    with pytest.warns(UserWarning, match=r"\['other'\]"):
        fluid.set_program_state(program, {"fc_1.b_0": np.array([7], "float32"), "other": 1})
    assert state() == before | {"fc_1.b_0": [7]}
    assert fluid.io.get_parameter_value_by_name("fc_1.b_0", executor).tolist() == [7]
    with pytest.raises(ProgramError, match=r"fc_1\.b_0: .*float64\[1\], but the program declares float32\[1\]"):
        fluid.set_program_state(program, {"fc_0.w_0": np.zeros((3, 4), "float32"), "fc_1.b_0": np.ones(1)})
    assert state() == before | {"fc_1.b_0": [7]}
    (tmp_path / "notes").touch()
    with pytest.warns(UserWarning, match=r"\['notes'\]"):
        fluid.load(program, tmp_path)


def test_a_wrong_path_is_refused(program, tmp_path):
    with pytest.raises(ProgramError, match=r"absent\.pdparams exists"):
        fluid.load_program_state(tmp_path / "absent")
    with pytest.raises(ProgramError, match="var_list"):
        fluid.load(program, ORIGINALS / "expected.npy")
    with pytest.raises(ProgramError, match="start of a file name"):
        fluid.save(program, f"{tmp_path}/")


def test_a_whole_program_can_be_exported(program, executor, tmp_path):
    target = program.global_block().var("fc_1.tmp_1")
    [output] = fluid.io.save_inference_model(tmp_path, ["x"], [target], executor, export_for_deployment=False)
    saved = fluid.Program.parse_from_string((tmp_path / "__model__.main_program").read_bytes()).global_block()
    assert [op.type for op in saved.ops] == [*(op.type for op in program.global_block().ops), "scale"]
    assert saved.has_var(output) and (tmp_path / "steps").exists()


DAMAGE = {
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "left over": lambda path: os.truncate(path, 1 << 30),
    "not a pickle": lambda path: path.write_text("version https://git-lfs.example/spec\n"),
    "fractions.Fraction": lambda path: path.write_bytes(pickle.dumps({"steps": Fraction(1)})),
    "this is a list": lambda path: path.write_bytes(pickle.dumps([])),
    "does not hold it": lambda path: path.write_bytes(pickle.dumps({})),
    "No such file": lambda path: path.unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_checkpoint_is_named_and_changes_nothing(program, tmp_path, message):
    folder, before = shutil.copytree(ORIGINALS, tmp_path / "copy"), state()
    DAMAGE[message](folder / "job.pdopt")
    with pytest.raises(ProgramError, match=rf"job\.pdopt: .*{message}"):
        fluid.load(program, folder / "job")
    assert state() == before


@pytest.mark.parametrize("name", ["__model__", "fc_0.w_0"])
@pytest.mark.parametrize("kept", [0, None])
def test_an_oversized_file_is_refused_unread(executor, tmp_path, name, kept):
    path = shutil.copytree(RECORDED / "saved" / "split", tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:kept])
    os.truncate(path, 1 << 30)
    tracemalloc.start()
    try:
        with pytest.raises(ProgramError, match=f"{name}: "):
            fluid.io.load_inference_model(path.parent, executor)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("renames", [0, 1, 2])
def test_an_interrupted_save_puts_the_earlier_files_back(program, tmp_path, monkeypatch, renames, has_links):
    folder = shutil.copytree(ORIGINALS, tmp_path / "copy")
    (folder / "job.pdopt").unlink()
    before, calls, replace = files(folder), iter(range(100)), os.replace

    def interrupted(source, target):
        replace(source, target)
        if next(calls) == renames:
            raise KeyboardInterrupt

    def no_link(*args, **kwargs):
        raise PermissionError

    monkeypatch.setattr(os, "replace", interrupted)
    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    with pytest.raises(KeyboardInterrupt):
        fluid.save(program, folder / "job")
    assert files(folder) == before


def test_a_save_that_is_killed_leaves_the_earlier_model(program, executor, tmp_path):
    fluid.io.save_persistables(executor, tmp_path)
    script = """if True:
        import os, signal, sys
        from headrace import fluid
        from headrace.program import folders
        for name in ("steps", "fc_1.b_0"):
            fluid.layers.create_global_var([1], 9, "float32", persistable=True, name=name)
        fluid.Executor().run(fluid.default_startup_program())
        writers = iter([folders.write_tensor, lambda *_: os.kill(os.getpid(), signal.SIGKILL)])
        folders.write_tensor = lambda *arguments: next(writers)(*arguments)
        fluid.io.save_persistables(None, sys.argv[1])
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert listed(fluid.load_program_state(tmp_path)) == state()
