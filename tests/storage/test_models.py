"""Fluid's ways to save and load, with URLs."""

import os

import numpy as np
import pytest
from storage.stores import contents, fill, main

from headrace import fluid, kvstore
from headrace.errors import ProgramError
from headrace.files import as_path
from headrace.fluid import layers
from headrace.fluid.contrib.trainer import CheckpointConfig, Trainer
from headrace.fluid.incubate.fleet import collective
from headrace.fluid.incubate.fleet.collective import BDFS, TrainStatus

X = np.float32([[1, 2]])
EXECUTOR = fluid.Executor()


@pytest.fixture
def output():
    result = layers.fc(fluid.data("x", [None, 2]), 3, param_attr="layer/w", bias_attr="b")
    EXECUTOR.run(fluid.default_startup_program())
    return result


def weight():
    return np.array(fluid.global_scope().find_var("layer/w").get_tensor()).tolist()


def set_weight(value):
    fluid.global_scope().find_var("layer/w").get_tensor().set(np.full((2, 3), value, "float32"), fluid.CPUPlace())


def test_every_save_writes_what_it_does_locally_and_loads(folder, output):
    program, io, saved = fluid.default_main_program(), fluid.io, weight()
    for top in (str(folder), "local"):
        io.save_persistables(EXECUTOR, f"{top}/each/")
        io.save_params(EXECUTOR, f"{top}/one", filename="all")
        io.save_params(EXECUTOR, None, filename=f"{top}/alone")
        fluid.save(program, f"{top}/state")
        with fluid.unique_name.guard():
            io.save_inference_model(f"{top}/model", ["x"], [output], EXECUTOR)
    assert contents(folder) == contents("local") and "each/layer/w" in contents(folder)
    for load in [
        lambda: io.load_persistables(EXECUTOR, f"{folder}/each"),
        lambda: io.load_params(EXECUTOR, f"{folder}/one", filename="all"),
        lambda: io.load_params(EXECUTOR, None, filename=f"{folder}/alone"),
        lambda: fluid.load(program, f"{folder}/state"),
        lambda: fluid.load(program, f"{folder}/each"),
        lambda: fluid.load(program, f"{folder}/alone", var_list=program.all_parameters()),
        lambda: fluid.set_program_state(program, fluid.load_program_state(f"{folder}/state.pdparams")),
        lambda: io.load_inference_model(f"{folder}/model", EXECUTOR),
    ]:
        set_weight(0)
        load()
        assert weight() == saved
    with pytest.raises(ProgramError, match=r"absent/.*: cannot load .*No such file"):
        io.load_persistables(EXECUTOR, f"{folder}/absent")


def test_the_predictor_and_check_read_a_model(url, output, capsys):
    fluid.io.save_inference_model(f"{url}/each", ["x"], [output], EXECUTOR)
    fluid.io.save_inference_model(f"{url}/one", ["x"], [output], EXECUTOR, None, "model", "params")
    for names in ([f"{url}/each"], [f"{url}/one/model", f"{url}/one/params"]):
        predictor = fluid.core.create_paddle_predictor(fluid.core.AnalysisConfig(*names))
        [result] = predictor.run([fluid.core.PaddleTensor(X)])
        np.testing.assert_allclose(result.as_ndarray(), X @ weight(), rtol=1e-5)
    fill(url, {"each/b": b"cut", "train.py": "import paddle.fluid as fluid\nfluid.dygraph.guard()"})
    with pytest.raises(SystemExit, match="1"):
        main(["check", url, f"{url}/train.py"])
    printed = capsys.readouterr().out
    assert f"{url}/each/b: cannot load b" in printed and f"{url}/train.py:2" in printed and "2 problems in 3" in printed


def test_the_load_layer_reads_a_url_unless_a_file_named_it(url, output):
    fluid.io.save_params(EXECUTOR, url)
    with fluid.program_guard(program := fluid.Program()):
        layers.load(loaded := layers.create_tensor("float32"), f"{url}/layer/w")
    assert EXECUTOR.run(program, fetch_list=[loaded])[0].tolist() == weight()
    with pytest.raises(ProgramError, match="read from a file"):
        EXECUTOR.run(fluid.Program.parse_from_string(program.desc.serialize_to_string()), fetch_list=[loaded.name])


def test_a_trainer_resumes(folder):
    def trainer(**options):
        return Trainer(
            lambda: layers.mean(layers.fc(layers.data("x", [2]), 3, param_attr="layer/w")),
            lambda: fluid.optimizer.SGD(0.1),
            **options,
        )

    def reader():
        yield from [[(X[0],)]] * 3
        raise KeyboardInterrupt

    first = trainer(checkpoint_config=CheckpointConfig(str(folder), 2, 1, 1))
    with pytest.raises(KeyboardInterrupt):
        first.train(1, lambda event: None, reader)
    assert {name.partition("/")[0] for name in contents(folder)} == {"checkpoint_1", "checkpoint_2"}
    second = trainer(checkpoint_config=(config := CheckpointConfig(str(folder))))
    third = trainer(param_path=f"{folder}/checkpoint_2/__model__")
    weights = []
    for each in (first, second, third):
        with fluid.scope_guard(each.scope):
            weights.append(weight())
    assert weights == [weights[0]] * 3 and config.step_id == 2


def test_a_kvstore_saves_its_optimizer(url):
    stores = [kvstore.create("local") for _ in range(2)]
    for store in stores:
        store.init(0, kvstore.nd.zeros(2))
        store.set_optimizer(kvstore.optimizer.SGD(learning_rate=1, momentum=0.5))
    stores[0].push(0, kvstore.nd.ones(2))
    stores[0].save_optimizer_states(f"{url}/states")
    stores[1].load_optimizer_states(f"{url}/states")
    stores[1].push(0, kvstore.nd.zeros(2))
    stores[1].pull(0, out=(result := kvstore.nd.zeros(2)))
    assert result.asnumpy().tolist() == [-0.5, -0.5]


POINT = "__paddle_fleet_checkpoint__"


def test_the_fleets_checkpoints(folder, output):
    fleet, path = collective.Collective(), str(folder)
    assert fleet.load_check_point(EXECUTOR, path, 0) is None
    with pytest.raises(ProgramError, match="there is no checkpoint"):
        fleet.load_check_point(EXECUTOR, path, 0, ignore_empty=False)
    for epoch in range(3):
        set_weight(epoch)
        fleet.save_check_point(EXECUTOR, path, TrainStatus(epoch))
    fill(folder, {f"{POINT}.3/_paddle_fleet_param__": b"left by a process that was killed"})
    fleet.clean_redundant_check_points(path, checkpoint_num=2)
    assert {name.partition("/")[0] for name in contents(folder)} == {f"{POINT}.{number}" for number in (1, 2, 3)}
    set_weight(9)
    assert (fleet.load_check_point(EXECUTOR, path, 0).next(), weight()) == (3, [[2] * 3] * 2)

    fleet.save_check_point(EXECUTOR, path, TrainStatus(7), remain_all_checkpoint=False)
    fluid.io.save_persistables(EXECUTOR, ".", filename="all")
    expected = {"_paddle_fleet_param__": contents(".")["all"], "fleet_train_status": b'{"epoch_no": 7}'}
    assert contents(folder) == {f"{POINT}.4/{name}": data for name, data in expected.items()}

    with fluid.scope_guard(fluid.Scope()), pytest.raises(ProgramError, match="no value"):
        fleet.save_check_point(EXECUTOR, path, TrainStatus(8))
    assert len(contents(folder)) == 2
    fill(folder, {f"{POINT}.4/fleet_train_status": "{"})
    with pytest.raises(ProgramError, match="fleet_train_status: the checkpoint is damaged"):
        fleet.load_check_point(EXECUTOR, path, 0)


def test_the_fleets_checkpoints_go_through_bdfs(url, output):
    fleet, fs = collective.Collective(), BDFS(url, "me,secret")
    fleet.save_check_point(EXECUTOR, "/job", TrainStatus(4), fs=fs)
    assert (as_path(url) / "job" / f"{POINT}.0").is_dir() and not os.listdir()
    assert fleet.load_check_point(EXECUTOR, "/job", 1, fs=fs) == TrainStatus(4)
    with pytest.raises(ProgramError, match="LocalFS or a BDFS"):
        fleet.load_check_point(EXECUTOR, "/job", 1, fs=object())


@pytest.mark.slow
def test_a_misspelt_bucket_is_an_error_and_is_not_made(s3, output):
    with pytest.raises(OSError, match="s3://bukcet/model"):
        fluid.io.save_params(EXECUTOR, "s3://bukcet/model")
    assert not as_path("s3://bukcet").exists()
