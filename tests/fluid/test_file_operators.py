import numpy as np
import pytest
from fluid.programs import RECORDED, fresh

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid import layers

ROWS = np.arange(6, dtype="float32").reshape(3, 2)


def append(op_type, variables, path, **attrs):
    slots = {"inputs": {"X": variables}} if op_type.startswith("save") else {"outputs": {"Out": variables}}
    fluid.default_main_program().current_block().append_op(op_type, attrs={"file_path": str(path), **attrs}, **slots)


def test_the_originals_file_is_loaded_and_saved_byte_for_byte(executor, tmp_path):
    source = RECORDED / "saved" / "split" / "fc_0.w_0"
    weights = fluid.default_main_program().global_block().create_var(name="w", persistable=True)
    layers.load(weights, source)
    append("save", weights, tmp_path / "new" / "w")
    executor.run()
    assert (tmp_path / "new" / "w").read_bytes() == source.read_bytes()
    assert np.array_equal(fluid.executor._fetch_var("w"), fluid.load_program_state(source.parent)["fc_0.w_0"])


def test_a_compiled_step_saves_and_loads_in_order(executor, tmp_path):
    x = fluid.data("x", [None, 2], lod_level=1)
    append("save_combine", [x * 2, layers.reduce_sum(x)], tmp_path / "both")
    rows, total = fluid.data("rows", [None, 2], lod_level=1), fluid.data("total", [1])
    append("load_combine", [rows, total], tmp_path / "both")
    result = layers.sequence_pool(rows, "sum") + total
    for lengths, expected in [([1, 2], [[15, 17], [27, 31]]), ([2], [[10, 14]])]:
        feed = {"x": fluid.create_lod_tensor(ROWS[: sum(lengths)], [lengths], fluid.CPUPlace())}
        assert executor.run(feed=feed, fetch_list=[result])[0].tolist() == expected


def test_a_cached_plan_does_not_outlive_the_rank_of_its_file(executor, tmp_path):
    for values in (ROWS, ROWS.ravel()):
        with fresh(fluid):
            append("save", layers.assign(values), tmp_path / "x")
            executor.run()
        with fresh(fluid):
            layers.load(x := layers.create_tensor("float32"), tmp_path / "x")
            assert executor.run(fetch_list=[x])[0].tolist() == values.tolist()


def test_options_and_misfits(executor, tmp_path):
    append("save", layers.assign(ROWS), tmp_path / "x", save_as_fp16=True, overwrite=False)
    executor.run()
    assert fluid.load_program_state(tmp_path)["x"].dtype == "float16"
    with pytest.raises(ProgramError, match="x: cannot save here: the file exists"):
        executor.run()
    with fresh(fluid), pytest.raises(ProgramError, match=r"x: cannot load y: it is saved as float16\[3, 2\]"):
        layers.load(fluid.data("y", [3, 2]), tmp_path / "x")
        executor.run()
    with pytest.raises(ProgramError, match="load_as_fp16"):
        layers.load(fluid.data("y", [3, 2]), tmp_path / "x", load_as_fp16=True)


@pytest.mark.parametrize("op_type", ["save", "save_combine", "load", "load_combine"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_program_from_a_file_may_not_use_files(executor, tmp_path, op_type, nested):
    x = layers.assign(ROWS)
    if nested:
        layers.cond(layers.reduce_sum(x) > 0, lambda: append(op_type, x, tmp_path / "x"))
    else:
        append(op_type, x, tmp_path / "x")
    if op_type == "save":  # so that the cache has a plan for the very same operators
        executor.run(fetch_list=[x])
        (tmp_path / "x").unlink()
    read = fluid.Program.parse_from_string(fluid.default_main_program().desc.serialize_to_string())
    with pytest.raises(ProgramError, match=rf"operator \d: {op_type}: .* may not read or write files"):
        executor.run(read.clone(), fetch_list=[x.name])
    assert not list(tmp_path.iterdir())
