import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving.models import new_program, saved, scaling, server, tensor, until

from headrace import fluid
from headrace.conversion import convert
from headrace.errors import ProgramError
from headrace.files import as_path, remove_tree
from headrace.fluid import layers
from headrace.runtime.executable import Executable
from headrace.serving import reloading
from headrace.tables import tasks


def settle(client):
    """Files must be seen twice as they are."""
    for _ in range(2):
        client.repository.update()


def errors_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]


def test_no_request_is_dropped_as_versions_come(tmp_path):
    saved(tmp_path / "1", scaling(1))
    answers, is_over = set(), threading.Event()

    def ask():
        while not is_over.wait(0.002):
            answers.add(client.factor("m"))

    with server(tmp_path, "m", poll_seconds=0.02) as client, ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(ask) for _ in range(2)]
        try:
            for number in (1, 9, 10):
                if number > 1:
                    saved(tmp_path / f"{number}", scaling(number))
                until(lambda: (str(number), number) in answers or askers[0].done())  # noqa: B023
        finally:
            is_over.set()
        assert [asker.result() for asker in askers] == [None] * 2
    assert answers == {("1", 1), ("9", 9), ("10", 10)}


@pytest.mark.parametrize("files", [{}, {"params_filename": "__params__"}])
def test_a_model_may_be_saved_over_in_place(tmp_path, files):
    with server(saved(tmp_path / "net", scaling(2), **files)) as client:
        saved(tmp_path / "net", scaling(5), **files)
        client.repository.update()
        assert client.factor("net") == ("1", 2)
        client.repository.update()
        assert client.factor("net") == ("1", 5)
        (tmp_path / "net/server.log").write_text("this is not the model's")
        settle(client)
        assert client.metric("loads_total", model="net", outcome="loaded") == 2


def test_a_broken_version_leaves_the_old_one_until_it_is_mended(tmp_path, caplog):
    whole, root = saved(tmp_path / "whole", scaling(7)), saved(tmp_path / "m/1", scaling(1)).parent
    with server(root) as client:
        (root / "2").mkdir()
        weights, program = (whole / "fc_0.w_0").read_bytes(), (whole / "__model__").read_bytes()
        shutil.copy(whole / "fc_0.b_0", root / "2")
        steps = [("notes", b""), ("__model__", program[:50]), ("__model__", program), ("fc_0.w_0", weights[:-1])]
        steps += [("fc_0.w_0", weights, ("__model__", program.replace(b"scale", b"scule")))]
        steps += [("__model__", program.replace(b"elementwise_add", b"sequence_concat"))]
        for count, (name, data, *others) in enumerate(steps, 1):
            for each, content in [(name, data), *others]:
                (root / "2" / each).write_bytes(content)
            settle(client), settle(client)
            assert client.factor("m") == ("1", 1)
            assert len(errors_in(caplog)) == client.metric("loads_total", model="m", outcome="failed") == count
        assert all("cannot load m version 2, so version 1 stays" in message for message in errors_in(caplog))
        (root / "2/__model__").write_bytes(program)
        settle(client)
        assert client.factor("m") == ("2", 7)


def test_a_version_that_failed_by_chance_is_tried_again_in_time(tmp_path, monkeypatch, caplog):
    def fail(source):
        raise OSError("the network is down")

    monkeypatch.setattr(reloading, "_FIRST_RETRY_SECONDS", 0)
    with server(saved(tmp_path / "m/1", scaling(1)).parent) as client:
        saved(tmp_path / "m/2", scaling(2))
        with monkeypatch.context() as patch:
            patch.setattr(reloading, "read", fail)
            settle(client), settle(client)
        assert len(errors_in(caplog)) == 1
        client.repository.update()
        assert client.factor("m") == ("2", 2)


def test_removing_a_version_goes_back_but_never_to_nothing(tmp_path):
    for number in (1, 2):
        saved(tmp_path / f"{number}", scaling(number))
    (tmp_path / "3").mkdir()
    with server(tmp_path, "m") as client:
        assert client.factor("m") == ("2", 2)
        for name in "231":
            shutil.rmtree(tmp_path / name)
            settle(client)
            assert client.factor("m") == ("1", 1)


def test_models_come_and_go(tmp_path):
    saved(tmp_path / "a/1", scaling(1))
    (tmp_path / "a/config.pbtxt").write_text('name: "a"')
    (tmp_path / "broken/1").mkdir(parents=True)
    with server(tmp_path) as client:
        assert client.send("/v2/models/broken/ready")[0] == 503
        saved(tmp_path / "b/4", scaling(4))
        shutil.rmtree(tmp_path / "a")
        settle(client)
        assert client.factor("b") == ("4", 4)
        assert client.send("/v2/models/a")[0] == 404
    with pytest.raises(ProgramError, match="none is named 'c'"), server(tmp_path, "c"):
        pass


def test_a_new_version_is_compiled_before_it_serves_and_the_old_is_freed(tmp_path, monkeypatch):
    saved(tmp_path / "1", scaling(1))
    made, make = [], Executable.__init__
    monkeypatch.setattr(Executable, "__init__", lambda self, *x: made.append(weakref.ref(self)) or make(self, *x))
    with server(tmp_path, "m") as client:
        client.factor("m")
        libraries = {each()._library for each in made}
        old = [*made, weakref.ref(client.repository.models["m"].batcher.version.trained.scope)]
        saved(tmp_path / "2", scaling(2))
        settle(client)
        compiled = len(made)
        assert client.factor("m") == ("2", 2) and client.infer("m", tensor("x", [[1, 2]] * 7))[0] == 200
        assert len(made) == compiled >= len(old) > 1
        assert {each()._library for each in made if each()} == libraries, "equal plans share their code"
        gc.collect()
        assert not any(each() for each in old)


def test_a_waiting_request_that_a_new_version_rejects_is_answered_by_the_old(tmp_path):
    saved(tmp_path / "1", scaling(1))
    with server(tmp_path, "m") as client, ThreadPoolExecutor(1) as pool:
        with client.gathering("m", 1):
            answer = pool.submit(client.factor, "m")
            until(lambda: client.metric("queued_requests", model="m") == 1)
            saved(tmp_path / "2", lambda: fluid.data("other", [None, 2]) * 2)
            settle(client)
        assert answer.result() == ("1", 1)


@pytest.mark.parametrize("engine", [None, "onnxruntime"])
def test_a_new_version_may_be_in_another_format(tmp_path, engine):
    saved(tmp_path / "m/1", scaling(1))
    with server(tmp_path / "m", engine=engine) as client:
        (tmp_path / "m/2").mkdir()
        convert([saved(tmp_path / "other", scaling(2))], "onnx", tmp_path / "m/2/model.onnx")
        settle(client)
        assert client.factor("m") == ("2", 2)
        assert "dynamic_batching" in client.send("/v2/models/m/config")[1]


def test_versions_may_be_at_a_url(tmp_path):
    root = f"memory://{tmp_path.name}"
    try:
        saved(f"{root}/m/1", scaling(1))
        with server(as_path(root)) as client:
            for factor in (2, 3):
                saved(f"{root}/m/2", scaling(factor))
                settle(client)
                assert client.factor("m") == ("2", factor)
    finally:
        remove_tree(as_path(root))


def test_a_tables_changes_come_with_the_dense_parameters(tmp_path, monkeypatch, caplog):
    applied, apply = [], tasks._apply
    monkeypatch.setattr(tasks, "_apply", lambda table, *others: applied.append(table) or apply(table, *others))
    feed = {"ids": np.array([[7], [10**10]])}

    def served():
        return client.infer("m", tensor("ids", feed["ids"].tolist(), "INT64"))[1]["outputs"][0]["data"]

    def train_and_save(version="1"):
        executor.run(feed=feed)
        with fluid.tables.only_changes():
            fluid.io.save_inference_model(str(tmp_path / version), ["ids"], [score], executor)
        return pytest.approx(executor.run(testing, feed, [score])[0].ravel().tolist(), rel=1e-5)

    with new_program():
        rows = layers.embedding(fluid.data("ids", [None, 1], "int64"), [10**11, 2], is_distributed=True, param_attr="t")
        score, testing = layers.fc(rows, 1), fluid.default_main_program().clone(for_test=True)
        fluid.optimizer.SGD(0.5).minimize(layers.mean(score))
        (executor := fluid.Executor()).run(fluid.default_startup_program())
        expected = train_and_save()
        with server(tmp_path, "m") as client:
            assert served() == expected
            expected = train_and_save()
            settle(client)
            assert served() == expected

            before = set((tmp_path / "1/t").glob("*.rows"))
            later = train_and_save()
            [changes] = set((tmp_path / "1/t").glob("*.rows")) - before
            for file in (changes, tmp_path / "1/fc_0.w_0"):
                whole = file.read_bytes()
                file.write_bytes(whole[:-1])
                settle(client)
                assert served() == expected
                file.write_bytes(whole)
            assert len(errors_in(caplog)) == 2
            settle(client)
            assert served() == later

            shutil.copytree(tmp_path / "1", tmp_path / "2")
            expected = train_and_save("2")
            settle(client)
            assert served() == expected
            assert len(applied) == 4, "each save is read once"

            shutil.rmtree(tmp_path / "2/t")
            expected = train_and_save("2")
            settle(client)
            assert served() == expected
            assert len(applied) == 5 and len(set(applied)) == 1, "there is only ever one table"
