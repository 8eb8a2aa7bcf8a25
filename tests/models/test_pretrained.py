import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from models import record_timm, toy_data

import headrace
from headrace.errors import ProgramError
from headrace.models import Run, train


def from_the_hub(name, file):
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(f"timm/{name}", file)
    except Exception as error:  # of whichever HTTP client it uses
        pytest.skip(f"the hub cannot be reached: {error}")


def weight(folder, name):
    return (folder / "model" / name).read_bytes()


@pytest.mark.slow
def test_resnet50_loads_by_name_and_gives_timms_logits(tmp_path):
    from_the_hub(name := "resnet50.a1_in1k", "model.safetensors")
    train("resnet", None, tmp_path, pretrained=f"timm/{name}", epochs=0)
    logits = headrace.load(tmp_path / "model").run({"image": record_timm.pixels()})["logits"]
    np.testing.assert_allclose(logits, np.load(record_timm.RECORDING)[name], atol=1e-3, rtol=0)


@pytest.mark.slow
def test_resnet18_loads_from_a_folder(tmp_path):
    for file in ("config.json", "model.safetensors"):
        shutil.copy(from_the_hub(name := "resnet18.a1_in1k", file), tmp_path)
    train("resnet", None, tmp_path / "run", pretrained=str(tmp_path), epochs=0)
    logits = headrace.load(tmp_path / "run" / "model").run({"image": record_timm.pixels()})["logits"]
    np.testing.assert_allclose(logits, np.load(record_timm.RECORDING)[name], atol=1e-3, rtol=0)

    config = (tmp_path / "config.json").read_text()
    (tmp_path / "config.json").write_text(config.replace('"resnet18"', '"resnet34"'))
    with pytest.raises(ProgramError, match=r"there is no weight layer1.2.conv1.weight of the shape \[64, 64, 3, 3\]"):
        train("resnet", None, tmp_path / "other", pretrained=str(tmp_path), epochs=0)


@pytest.mark.slow
def test_resnet50_fine_tunes(tmp_path):
    from_the_hub(name := "resnet50.a1_in1k", "model.safetensors")
    data = toy_data.stripes(tmp_path / "data", 40)
    assert train("resnet", data, tmp_path / "run", pretrained=f"timm/{name}", size=64, epochs=4)["accuracy"] > 0.9


@pytest.fixture
def two_classes(toys, tmp_path):
    for name, new in (("level", "flat"), ("checks", "board")):
        shutil.copytree(toys.data("mobilenet") / name, tmp_path / "data" / new)
    return tmp_path / "data"


@pytest.mark.parametrize("freeze", [False, True])
def test_a_run_is_fine_tuned_for_other_classes(freeze, toys, two_classes, tmp_path):
    first, second = toys.run("mobilenet").folder, tmp_path / "run"
    settings = {"pretrained": str(first), "freeze": freeze, "epochs": 5, "batch_size": 8, "learning_rate": 0.02}
    assert train("mobilenet", two_classes, second, **settings)["accuracy"] > 0.9
    assert next(Run(second).predict([two_classes / "flat" / "0.png"]))["label"] == "flat"
    for name in ("conv1.weight", "bn1.running_mean"):
        assert (weight(first, name) == weight(second, name)) == freeze


@pytest.mark.slow
def test_servers_start_from_the_weights_too(toys, two_classes, tmp_path):
    first = toys.run("mobilenet").folder
    words = ["train", "mobilenet", "--data", two_classes, "-o", tmp_path / "run", "--pretrained", first]
    launch = [sys.executable, "-m", "headrace", "launch", "--servers", "2", "--trainers", "1", "-m", "headrace"]
    subprocess.run([*launch, *words, "--epochs", "1", "--learning-rate", "0"], check=True, timeout=300)
    assert weight(tmp_path / "run", "layer3.1.conv2.weight") == weight(first, "layer3.1.conv2.weight")


def test_a_classifiers_features_serve_for_search_with_no_training(toys, tmp_path):
    first, data = str(toys.run("resnet").folder), toys.data("resnet")
    assert train("image-search", data, tmp_path, pretrained=first, epochs=0)["recall@1"] > 0.9
    assert "upright" in next(Run(tmp_path).predict([data / "upright" / "0.png"]))["match"]


def test_what_does_not_fit_is_refused(toys, tmp_path):
    def start(model, pretrained, **settings):
        train(model, None, tmp_path / "run", pretrained=str(pretrained), epochs=0, **settings)

    with pytest.raises(ProgramError, match=r"--depth is 50, but .* has 8"):
        start("resnet", toys.run("resnet").folder, depth=50)
    with pytest.raises(ProgramError, match=r"the network is mobilenet, but .* has resnet"):
        start("mobilenet", toys.run("resnet").folder)
    with pytest.raises(ProgramError, match="a run of tagger has no weights for a classifier"):
        start("resnet", toys.run("tagger").folder)
    with pytest.raises(ProgramError, match="neither a folder nor a name"):
        start("resnet", tmp_path / "missing")
    usage = {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0], "std": [1]}
    config = {"architecture": "vit_base", "num_classes": 2, "pretrained_cfg": usage}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ProgramError, match="vit_base is not supported"):
        start("resnet", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config | {"architecture": "resnet18"}))
    (tmp_path / "model.safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(ProgramError, match=r"model.safetensors: the weights cannot be read"):
        start("resnet", tmp_path)
