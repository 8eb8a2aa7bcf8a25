import gzip
import json
import os
import re
from pathlib import Path

import matplotlib.image
import pytest
from legacy.launching import HEADRACE_RUN, PYTHON, launch, printed, write

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
EXAMPLES = ROOT / "examples"
NO_SCREEN = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "MPLBACKEND": "agg"}


def output_of(folder, *command):
    """Unlike `printed`, this allows notices, such as matplotlib's when it first lists the fonts."""
    status, output, errors = launch(folder, *command, **NO_SCREEN)
    assert status == 0, errors
    return output


def last_percentage(output):
    return float(re.findall(r"([\d.]+)%", output)[-1])


def test_the_beginners_script_prints_and_plots(tmp_path):
    output = output_of(tmp_path, *HEADRACE_RUN, EXAMPLES / "linear_regression.py")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 0.5
    assert len(re.findall(r"x = \S+ y = \S+", output)) == 10
    assert matplotlib.image.imread(tmp_path / "linear_regression.png").std() > 0


def test_the_beginners_script_gives_the_originals_numbers(tmp_path):
    output_of(tmp_path, *HEADRACE_RUN, HERE / "from_known_weights.py", "numbers.json")
    ours, recorded = (
        json.loads(path.read_text()) for path in (tmp_path / "numbers.json", HERE / "linear_regression.json")
    )
    assert ours == {name: pytest.approx(values, rel=1e-5) for name, values in recorded.items()}


def test_the_demo_reaches_97_percent_after_reloading(tmp_path):
    output = output_of(tmp_path, *PYTHON, EXAMPLES / "digits.py")
    assert "Epoch 20" in output and last_percentage(output) >= 97
    assert (tmp_path / "build" / "digits" / "__model__").is_file()


@pytest.mark.slow
@pytest.mark.skipif(not os.path.isdir("/usr/share/datasets/fashion-mnist"), reason="needs dataset-fashion-mnist")
def test_fashion_mnist_reaches_89_percent(tmp_path):
    assert last_percentage(output_of(tmp_path, *PYTHON, EXAMPLES / "fashion_mnist.py")) >= 89


@pytest.mark.parametrize("files", [{}, {"train-images-idx3-ubyte.gz": gzip.compress(bytes(99))[:-9]}])
def test_fashion_mnist_says_how_to_get_missing_or_damaged_data(tmp_path, files):
    write(tmp_path, files)
    status, _, errors = launch(tmp_path, *PYTHON, EXAMPLES / "fashion_mnist.py", "--data", ".")
    assert status == 1 and errors.startswith("Cannot read train-images-idx3-ubyte.gz: ")
    assert "apt install dataset-fashion-mnist" in errors


def test_the_readmes_example_prints_what_it_says(tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    write(tmp_path, {"example.py": example})
    assert printed(tmp_path, *PYTHON, "example.py") == re.findall(r"print\(.*  # (.*)", example) != []
