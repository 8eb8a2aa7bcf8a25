import numpy as np
import pytest

from headrace import fluid
from headrace.fluid import layers
from headrace.fluid.contrib.inferencer import Inferencer
from headrace.fluid.contrib.trainer import BeginStepEvent, CheckpointConfig, EndStepEvent, Trainer
from headrace.fluid.core import EnforceNotMet


def network():
    return layers.fc(layers.data("x", [1]), 1, param_attr=fluid.initializer.Constant(0), bias_attr=False)


def model():
    output = network()
    return [layers.mean(layers.square_error_cost(output, layers.data("y", [1]))), output]


def reader():
    return [[(x, 2 * x)] for x in (1.0, 0.5, -1.0, 0.25)]


def trainer_of(**options):
    return Trainer(model, lambda: fluid.optimizer.Momentum(0.1, 0.5), **options)


def weight(trainer):
    return np.array(trainer.scope.find_var("fc_0.w_0").get_tensor()).item()


def by_hand(batches):
    value = velocity = 0
    for batch in batches:
        velocity = 0.5 * velocity + np.mean([2 * (value * x - y) * x for x, y in batch])
        value -= 0.1 * velocity
    return pytest.approx(value, rel=1e-5)


def ignore(event):
    pass


def test_events_and_stop():
    trainer, events = trainer_of(), []

    def handle(event):
        events.append(event)
        if isinstance(event, BeginStepEvent):
            event.fetch_metrics = event.step == 0
            if event.epoch == 1:
                trainer.stop()

    trainer.train(3, handle, reader, ["x", "y"])
    steps = ["BeginStepEvent", "EndStepEvent"]
    names = ["BeginEpochEvent", *steps * 4, "EndEpochEvent", "BeginEpochEvent", *steps]
    assert [type(event) for event in events] == [getattr(fluid, name) for name in names]
    assert [metric.tolist() for metric in events[2].metrics] == [[4], [[0]]]
    assert (events[4].epoch, events[4].step, events[4].metrics) == (0, 1, [])
    assert weight(trainer) == by_hand(reader() + reader()[:1])


@pytest.mark.parametrize("parallel", [False, True])
def test_train_test_save_and_infer(tmp_path, monkeypatch, parallel, executor):
    monkeypatch.setenv("CPU_NUM", "2")
    trainer, batches = trainer_of(parallel=parallel), reader()
    trainer.train(1, ignore, reader)
    learnt = weight(trainer)
    assert learnt == by_hand([batches[0] + batches[1], batches[2] + batches[3]] if parallel else batches)
    errors = [(learnt * x - y) ** 2 for [(x, y)] in batches]
    assert trainer.test(reader, {"y": 1, "x": 0})[0] == pytest.approx(np.mean(errors), rel=1e-5)

    trainer.save_params(tmp_path / "params")
    assert weight(trainer_of(param_path=tmp_path / "params")) == learnt
    feed = {"x": np.float32([[1], [2], [3]])}
    [output] = Inferencer(network, tmp_path / "params", parallel=parallel).infer(feed)
    np.testing.assert_allclose(output, learnt * feed["x"], rtol=1e-6)
    trainer.save_inference_model(tmp_path / "model", ["x"], [1])
    program, _, outputs = fluid.io.load_inference_model(tmp_path / "model", executor)
    np.testing.assert_allclose(executor.run(program, feed, outputs)[0], output)


@pytest.mark.parametrize(("last", "kept"), [((0, 1), [0]), ((1, 3), [2, 3])])
def test_resumes_from_the_latest_checkpoint(tmp_path, last, kept):
    def crash(event):
        if isinstance(event, EndStepEvent) and (event.epoch, event.step) == last:
            raise KeyboardInterrupt

    (tmp_path / "checkpoint_notes").touch()
    with pytest.raises(KeyboardInterrupt):
        trainer_of(checkpoint_config=CheckpointConfig(tmp_path, 2, 1, 2)).train(3, crash, reader)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"checkpoint_{each}" for each in [*kept, "notes"]]
    trainer = trainer_of(checkpoint_config=CheckpointConfig(tmp_path))
    trainer.train(3, ignore, reader)
    assert weight(trainer) == by_hand(reader() * 3)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint_notes"]


def test_a_damaged_checkpoint_names_its_file(tmp_path):
    (tmp_path / "checkpoint_0" / "__model__").mkdir(parents=True)
    (tmp_path / "checkpoint_0" / "__model__" / "_SUCCESS").touch()
    with pytest.raises(EnforceNotMet, match="epoch_id: the checkpoint is damaged"):
        trainer_of(checkpoint_config=CheckpointConfig(tmp_path))


def test_misuse(monkeypatch):
    with pytest.raises(TypeError, match="must return an optimizer"):
        Trainer(model, lambda: 0.1)
    trainer = fluid.contrib.Trainer(model, optimizer=fluid.optimizer.SGD(0.1))
    with pytest.raises(EnforceNotMet, match="number the fields from 0"):
        trainer.train(1, ignore, reader, {"x": 1, "y": 2})
    with pytest.raises(EnforceNotMet, match="no batches"):
        trainer.test(list, ["x", "y"])
    monkeypatch.setenv("PADDLE_TRAINING_ROLE", "PSERVER")
    with pytest.raises(EnforceNotMet, match="not among the servers"):
        trainer_of()
