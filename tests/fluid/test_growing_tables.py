"""`embedding(..., is_distributed=True)` in one process."""

import numpy as np
import pytest
from fluid.programs import fresh

from headrace import fluid
from headrace.errors import ProgramError
from headrace.execution import interpreting
from headrace.execution.settings import switches
from headrace.fluid import layers, optimizer
from headrace.fluid.tables import GrowingTable
from headrace.tables.table import Table

HUGE = 10**11
WILD = np.array([0, -1, 2**63 - 1, -(2**63), 2**40, 2**41, 5, 2**32 + 5, -(10**15), 12, 13, 14])
FIRST = np.random.default_rng(0).normal(size=(12, 4)).astype("float32")


def build(rows=HUGE, is_distributed=True, dtype="float32", padding_idx=None, **attributes):
    """Two look-ups share the table."""
    ids, words = fluid.data("ids", [None, 3], "int64"), fluid.data("words", [None, 1], "int64", lod_level=1)
    attr = fluid.ParamAttr("table", **{"initializer": fluid.initializer.Normal(seed=5), **attributes})
    options = ([rows, 4], not is_distributed, is_distributed, padding_idx, attr, dtype)
    pooled = layers.sequence_pool(layers.embedding(words, *options), "sum")
    features = [layers.flatten(fluid.embedding(ids, *options)), pooled]
    score = layers.fc(features, 1, param_attr=fluid.initializer.Constant(0.1))
    return score, layers.mean(layers.square(score - 1))


def feed(step, vocabulary=WILD, every=False):
    random = np.random.default_rng(step)
    ids = random.permutation(12).reshape(4, 3) if every else random.integers(0, 12, (4, 3))
    words = fluid.create_lod_tensor(vocabulary[random.integers(0, 12, (6, 1))], [[1, 0, 3, 2]], fluid.CPUPlace())
    return {"ids": vocabulary[ids], "words": words}


def train(executor, loss, steps, program=None, **options):
    return [executor.run(program, feed(step, **options), [loss])[0].mean() for step in steps]


def started(executor, chosen=None, **options):
    score, loss = build(**options)
    (chosen or optimizer.Adam(0.05)).minimize(loss)
    executor.run(fluid.default_startup_program())
    return score, loss


def plain_reference(executor, make_optimizer, first, every, **options):
    with fresh(fluid):
        initializer = fluid.initializer.NumpyArrayInitializer(first)
        _, loss = started(executor, make_optimizer(), rows=12, is_distributed=False, initializer=initializer, **options)
        return train(executor, loss, range(4), vocabulary=np.arange(12), every=every), fluid.executor._fetch_var(
            "table"
        )


LAZY = {
    "sgd": lambda: optimizer.SGD(0.1),
    "adagrad": lambda: optimizer.Adagrad(0.1, initial_accumulator_value=0.5),
    "adam": lambda: optimizer.Adam(0.1, lazy_mode=True),
    "global norm": lambda: optimizer.SGD(0.1, grad_clip=fluid.clip.GradientClipByGlobalNorm(0.5)),
}
EAGER = {
    "momentum": lambda: optimizer.Momentum(0.1, 0.9, regularization=fluid.regularizer.L1Decay(0.1)),
    "decay": lambda: optimizer.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.1)),
    "ftrl": lambda: optimizer.Ftrl(0.1, l1=0.01),
    "rmsprop": lambda: optimizer.RMSProp(0.1),
    "centered": lambda: optimizer.RMSProp(0.1, centered=True, momentum=0.5),
    "adadelta": lambda: optimizer.Adadelta(0.1),
    "adamax": lambda: optimizer.Adamax(0.1),
    "decayed": lambda: optimizer.DecayedAdagrad(0.1),
}


@pytest.mark.parametrize("name", [*LAZY, *EAGER])
def test_it_trains_as_a_plain_table_of_the_same_rows(name, executor):
    """An optimizer that would move every row of a plain table agrees if every step touches them all."""
    make, table = (LAZY | EAGER)[name], GrowingTable("table")
    with interpreting() if name not in ("adam", "momentum", "global norm") else fluid.name_scope("compiled"):
        _, loss = started(executor, make())
        expected_losses, expected = plain_reference(executor, make, table.rows(WILD), every=name in EAGER)
        np.testing.assert_allclose(train(executor, loss, range(4), every=name in EAGER), expected_losses, rtol=1e-5)
    np.testing.assert_allclose(table.rows(WILD), expected, rtol=1e-4, atol=1e-6)


def test_rows_that_a_step_does_not_touch_stay_still(executor):
    _, loss = started(executor, optimizer.Momentum(0.1, 0.9, regularization=fluid.regularizer.L2Decay(0.1)))
    train(executor, loss, [0], every=True)
    before = GrowingTable("table").rows(WILD), GrowingTable("table_velocity_0").rows(WILD)
    train(executor, loss, [1], vocabulary=np.arange(100, 112), every=True)
    np.testing.assert_array_equal(before, [GrowingTable(name).rows(WILD) for name in ("table", "table_velocity_0")])
    assert np.abs(before[1]).min() > 0 and len(GrowingTable("table")) == 24


def test_inference_and_failed_steps_create_no_rows(executor):
    score, loss = build(rows=3)
    testing = fluid.default_main_program().clone(for_test=True)
    picked = layers.gather(score, fluid.data("pick", [1], "int64"))
    optimizer.SGD(0.1).minimize(loss + layers.mean(picked))
    executor.run(fluid.default_startup_program())
    [untrained] = executor.run(testing, feed(0), [score])
    with pytest.raises(ProgramError, match="outside"):
        executor.run(feed=feed(0) | {"pick": np.array([99])})
    assert len(GrowingTable("table")) == 0
    np.testing.assert_array_equal(executor.run(None, feed(0) | {"pick": np.array([0])}, [score])[0], untrained)
    assert len(GrowingTable("table")) > 0


def test_padding_float64_and_narrow_ids(executor):
    ids = fluid.data("ids", [None], "int32")
    out = fluid.embedding(ids, [9, 3], is_distributed=True, padding_idx=4, param_attr="table", dtype="float64")
    optimizer.Adagrad(0.1).minimize(layers.mean(out))
    executor.run(fluid.default_startup_program())
    first = GrowingTable("table").rows([-7, 8])
    [rows] = executor.run(feed={"ids": np.array([4, -7, 8], "int32")}, fetch_list=[out])
    np.testing.assert_array_equal(rows, [[0, 0, 0], *first])
    np.testing.assert_allclose(GrowingTable("table").rows([-7, 8]), first - 0.1, atol=1e-5)
    assert rows.dtype == np.float64 and 0 < np.abs(first).max() < (6 / 12) ** 0.5


def test_the_seed_comes_from_the_initializer_the_program_or_the_name(executor):
    def first_rows(name, seed=0, program_seed=0):
        with fresh(fluid):
            fluid.default_startup_program().random_seed = program_seed
            attr = fluid.ParamAttr(name, fluid.initializer.Uniform(seed=seed))
            fluid.embedding(fluid.data("ids", [None], "int64"), [5, 4], is_distributed=True, param_attr=attr)
            executor.run(fluid.default_startup_program())
            return GrowingTable(name).rows(WILD).tolist()

    assert first_rows("a", seed=3) == first_rows("b", program_seed=3) != first_rows("a", seed=4)
    assert first_rows("a") == first_rows("a") != first_rows("b")


def test_rare_ids_are_kept_out_and_old_ones_evicted(executor):
    _, loss = build()
    fluid.tables.configure("table", min_count=2, evict_after=4)
    optimizer.SGD(0.1).minimize(loss)
    executor.run(fluid.default_startup_program())
    table, sizes = GrowingTable("table"), []
    first = table.rows(WILD)
    for step in range(8):
        train(executor, loss, [step], vocabulary=WILD if step < 3 else np.arange(100, 112), every=True)
        sizes.append(len(table))
    assert sizes == [0, 12, 12, 12, 24, 24, 24, 12]
    np.testing.assert_array_equal(table.rows(WILD), first)
    assert (table.evict(1), table.evict(0), len(table)) == (0, 12, 0)


def test_several_places_share_one_table(executor):
    ids = fluid.data("ids", [None], "int64")
    loss = layers.mean(fluid.embedding(ids, [HUGE, 1], is_distributed=True, param_attr="table"))
    optimizer.SGD(4.0).minimize(loss)
    executor.run(fluid.default_startup_program())
    program = fluid.CompiledProgram(fluid.default_main_program()).with_data_parallel(
        loss.name, places=fluid.cpu_places(2)
    )
    executor.run(program, {"ids": np.array([-3, 2**60, -3, 9])})
    np.testing.assert_allclose(GrowingTable("table").rows([-3, 2**60, 9, 0])[:, 0], [-2, -1, -1, 0], atol=1e-4)


def loop_over_lookups():
    words, rnn = fluid.data("words", [None, 1], "int64", lod_level=1), layers.DynamicRNN()
    with rnn.block():
        total = layers.embedding(rnn.step_input(words), [HUGE, 4], is_distributed=True, param_attr="table") + (
            memory := rnn.memory(shape=[4])
        )
        rnn.update_memory(memory, total)
        rnn.output(total)
    return rnn()


def test_a_loop_can_look_up_but_not_train(executor):
    sums = loop_over_lookups()
    executor.run(fluid.default_startup_program())
    words = fluid.create_lod_tensor(WILD[:3, None], [[2, 1]], fluid.CPUPlace())
    [found] = executor.run(feed={"words": words}, fetch_list=[sums], return_numpy=False)
    rows = GrowingTable("table").rows(WILD[:3])
    np.testing.assert_array_equal(np.array(found), [rows[0], rows[0] + rows[1], rows[2]])
    with pytest.raises(ProgramError, match="outside any loop"):
        optimizer.SGD(0.1).minimize(layers.mean(sums))


def save_and_load(way, executor, folder):
    program = fluid.default_main_program
    return {
        "files": (fluid.io.save_persistables, fluid.io.load_persistables, (executor, folder)),
        "combined": (fluid.io.save_persistables, fluid.io.load_persistables, (executor, folder, None, "all")),
        "prefix": (lambda: fluid.save(program(), folder), lambda: fluid.load(program(), folder), ()),
        "folder": (lambda: fluid.io.save_persistables(executor, folder), lambda: fluid.load(program(), folder), ()),
    }[way]


@pytest.mark.parametrize("way", ["files", "combined", "prefix", "folder"])
def test_training_resumes_exactly_from_saved_files(way, executor, tmp_path):
    save, load, arguments = save_and_load(way, executor, str(tmp_path / "saved é"))
    _, loss = started(executor)
    train(executor, loss, range(2))
    save(*arguments)
    expected = train(executor, loss, range(2, 5))
    load(*arguments)
    assert train(executor, loss, range(2, 5)) == expected
    with fluid.scope_guard(fluid.Scope()):  # with no startup program
        load(*arguments)
        assert train(executor, loss, range(2, 5)) == expected


def test_exporting_and_evaluating_lose_no_state(executor, tmp_path):
    score, loss = started(executor)
    folder, program = str(tmp_path), fluid.default_main_program()
    train(executor, loss, range(2))
    fluid.io.save_persistables(executor, folder)
    fluid.io.save_inference_model(folder, ["ids", "words"], [score], executor)
    fluid.io.load_inference_model(folder, executor)
    expected = train(executor, loss, range(2, 5))
    executor.run(fluid.default_startup_program())
    fluid.io.load_vars(executor, folder, program, predicate=lambda var: (tmp_path / var.name).exists())
    assert train(executor, loss, range(2, 5)) == expected
    with pytest.warns(UserWarning, match="not among the arrays"):
        assert "fc_0.w_0" in fluid.load_program_state(folder)


@pytest.mark.parametrize("way", ["files", "combined", "prefix"])
def test_files_as_fluid_saves_them_load(way, executor, tmp_path):
    """Those have the table as a tensor, and no state for it. They take the place of an earlier growing table's."""
    save, load, arguments = save_and_load(way, executor, str(tmp_path / "saved"))
    _, loss = started(executor, rows=12)
    train(executor, loss, [0])
    if way != "files":
        save(*arguments)
    with fresh(fluid):
        _, plain = build(12, False, initializer=fluid.initializer.NumpyArrayInitializer(FIRST), trainable=False)
        optimizer.Adam(0.05).minimize(plain)
        executor.run(fluid.default_startup_program())
        save(*arguments)
    with pytest.warns(UserWarning, match="table_moment1_0.* stay as they are"):
        load(*arguments)
    np.testing.assert_array_equal(GrowingTable("table").rows(range(12)), FIRST)


def test_a_plain_model_takes_the_place_of_a_table_of_its_name(executor, tmp_path):
    with fresh(fluid):
        score, _ = started(executor, rows=12, is_distributed=False)
        fluid.io.save_inference_model(str(tmp_path), ["ids", "words"], [score], executor)
        expected = executor.run(None, feed(0, np.arange(12)), [score])
    started(executor, rows=12)
    program, _, outputs = fluid.io.load_inference_model(str(tmp_path), executor)
    np.testing.assert_allclose(executor.run(program, feed(0, np.arange(12)), outputs), expected, rtol=1e-6)


def test_a_second_startup_program_leaves_the_state_beside_the_table(executor):
    _, loss = started(executor)
    expected = train(executor, loss, range(2))
    executor.run(fluid.default_startup_program())
    with fluid.program_guard(fluid.Program(), startup := fluid.Program()), fluid.unique_name.guard():
        build()
    executor.run(startup)
    assert train(executor, loss, range(2)) == expected


def test_computed_ids_are_fetched_together(executor, monkeypatch):
    def look_up(ids):
        return fluid.embedding(ids, [HUGE, 1], is_distributed=True, param_attr=fluid.ParamAttr("table", one))

    ids, one = fluid.data("ids", [None], "int64"), fluid.initializer.Constant(1)
    parts = [layers.reduce_sum(look_up(ids * factor)) for factor in (1, 2, 3)]
    last = layers.reduce_sum(look_up(layers.cast(layers.sums(parts), "int64")))
    executor.run(fluid.default_startup_program())
    asked, read = [], Table.read
    monkeypatch.setattr(Table, "read", lambda table, ids, names: asked.append(sorted(ids)) or read(table, ids, names))
    assert executor.run(feed={"ids": np.array([2, 3])}, fetch_list=[*parts, last]) == [2, 2, 2, 1]
    assert asked == [[2, 3, 4, 6, 9], [6]]


def test_an_update_that_is_not_finite_is_caught(executor, monkeypatch):
    rows = fluid.embedding(fluid.data("ids", [None], "int64"), [HUGE, 1], is_distributed=True, param_attr="table")
    optimizer.SGD(1e30).minimize(layers.mean(rows) * 1e30)
    executor.run(fluid.default_startup_program())
    monkeypatch.setattr(switches, "checks_finite", True)
    with pytest.raises(ProgramError, match="its output table has -inf"):
        executor.run(feed={"ids": np.array([5])})
    assert len(GrowingTable("table")) == 0


def test_each_combined_file_has_its_own_tables(executor, tmp_path):
    score, loss = started(executor)
    saved = {}
    for step, name in enumerate(["first", "second"]):
        train(executor, loss, [step])
        fluid.io.save_inference_model(str(tmp_path), ["ids", "words"], [score], executor, params_filename=name)
        saved[name] = GrowingTable("table").rows(WILD)
    config = fluid.core.AnalysisConfig(str(tmp_path / "__model__"), str(tmp_path / "first"))
    predictor = fluid.core.create_paddle_predictor(config)
    np.testing.assert_array_equal(GrowingTable("table", predictor).rows(WILD), saved["first"])
    GrowingTable("table", predictor).refresh(tmp_path, "second")
    np.testing.assert_array_equal(GrowingTable("table", predictor).rows(WILD), saved["second"])
    program = fluid.default_main_program()
    fluid.load(program, str(tmp_path / "first"), var_list=program.all_parameters())
    np.testing.assert_array_equal(GrowingTable("table").rows(WILD), saved["first"])


def test_a_served_model_is_refreshed_with_the_changes(executor, tmp_path):
    score, loss = started(executor, optimizer.Adam(0.05))
    sizes = []
    for hour, vocabulary in enumerate([WILD, np.full(12, 13)]):
        train(executor, loss, [hour], vocabulary=vocabulary, every=True)
        with fluid.tables.only_changes():
            fluid.io.save_inference_model(str(tmp_path), ["ids", "words"], [score], executor)
        sizes.append(sum(path.stat().st_size for path in tmp_path.glob("table/*.rows")))
        if hour == 0:
            predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(str(tmp_path)))
    assert sizes == [12 * 28, 13 * 28]  # without Adam's moments
    served, every = GrowingTable("table", predictor), [*WILD, 777]
    assert not np.array_equal(served.rows(every), GrowingTable("table").rows(every))
    served.refresh(tmp_path)
    np.testing.assert_array_equal(served.rows(every), GrowingTable("table").rows(every))

    unseen = feed(0, np.arange(12) + 8)
    with fluid.scope_guard(fluid.Scope()):
        program, _, outputs = fluid.io.load_inference_model(str(tmp_path), executor)
        [loaded] = executor.run(program, unseen, outputs)
        assert len(GrowingTable("table")) == 12
    np.testing.assert_allclose(loaded, executor.run(None, unseen, [score])[0], rtol=1e-6)


def test_a_plain_tensor_gives_the_first_ids_their_rows(executor, tmp_path):
    with fresh(fluid):
        started(executor, rows=12, is_distributed=False, initializer=fluid.initializer.NumpyArrayInitializer(2 * FIRST))
        fluid.io.save_persistables(executor, str(tmp_path))
    _, loss = started(executor, rows=12, initializer=fluid.initializer.NumpyArrayInitializer(FIRST))
    tensor = fluid.global_scope().find_var("table").get_tensor()
    np.testing.assert_array_equal(tensor, FIRST)
    fluid.io.load_persistables(executor, str(tmp_path))
    np.testing.assert_array_equal(tensor, 2 * FIRST)
    tensor.set(3 * FIRST, fluid.CPUPlace())
    np.testing.assert_array_equal(GrowingTable("table").rows([11, 12]), [3 * FIRST[11], [0] * 4])
    assert tensor.shape() == [12, 4]
    train(executor, loss, [0])
    with pytest.raises(ProgramError, match=r"has ids outside \[0, 12\)"):
        np.array(tensor)


def test_a_damaged_table_changes_no_variable(executor, tmp_path):
    _, loss = started(executor)
    train(executor, loss, [0])
    fluid.io.save_persistables(executor, str(tmp_path))
    train(executor, loss, [1])
    before = fluid.executor._fetch_var("fc_0.b_0"), GrowingTable("table").rows(WILD)
    [rows] = tmp_path.glob("table/*.rows")
    rows.write_bytes(rows.read_bytes()[::-1])
    with pytest.raises(ProgramError, match=f"{rows.name} is damaged"):
        fluid.io.load_persistables(executor, str(tmp_path))
    np.testing.assert_equal((fluid.executor._fetch_var("fc_0.b_0"), GrowingTable("table").rows(WILD)), before)


def table_variable():
    return fluid.default_main_program().global_block().var("table")


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda *_: layers.mean(table_variable()), "needs a tensor, got a growing table"),
        (lambda _, loss: optimizer.Lamb(0.1).minimize(loss), "got a growing table"),
        (lambda _, loss: optimizer.LookaheadOptimizer(optimizer.SGD(0.1)).minimize(loss), "cannot keep a slow copy"),
        (lambda *_: optimizer.ExponentialMovingAverage(), "cannot be averaged"),
        (lambda executor, _: executor.run(None, feed(0), ["table"]), "growing table, which cannot be fetched"),
        (lambda executor, loss: executor.run(None, feed(0), [loss], scope=fluid.Scope()), "has no value in the scope"),
        (lambda executor, _: fluid.io.save_params(executor, None), "can be saved only in a folder"),
        (lambda *_: fluid.executor._fetch_var("table"), f"is declared with {HUGE} rows"),
        (lambda *_: fluid.tables.configure("tabel", 2), r"not among the growing tables \['table'\]"),
        (lambda *_: fluid.tables.configure("table", 0), "min_count must be a whole number from 1"),
        (lambda *_: GrowingTable("table").rows([0.5]), "must be an integer"),
        (lambda *_: fluid.embedding(fluid.data("x", [1], "int64"), [HUGE, 4], param_attr="table"), "both with"),
    ],
)
def test_misuse_is_named_with_its_line(misuse, message, executor):
    _, loss = build()
    executor.run(fluid.default_startup_program())
    with pytest.raises(ProgramError, match=message) as caught:
        misuse(executor, loss)
    assert "test_growing_tables.py:" in str(caught.value)
