"""headrace as a user installs it: outside the checkout, with no C compiler on PATH. These need the package index."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, which is thereby tested too."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    [path] = folder.glob("*.whl")
    return path


def test_the_wheel_is_pure_python_and_holds_only_headrace(wheel):
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    package = {name for name in names if not name.split("/")[0].endswith(".dist-info")}
    modules = {path.relative_to(ROOT / "src").as_posix() for path in (ROOT / "src" / "headrace").rglob("*.py")}
    data = {"headrace/backends/llvm/runner.ll", "headrace/program/caffe/fields.txt", "headrace/py.typed"}
    data |= {"headrace/backends/llvm/library.ll"}
    templates = (ROOT / "src/headrace/deploying/templates").rglob("*.*")
    data |= {path.relative_to(ROOT / "src").as_posix() for path in templates}
    page = {f"headrace/showing/assets/{path.name}" for path in (ROOT / "src/headrace/showing/assets").iterdir()}
    assert package == modules | data | page
    assert "headrace/legacy/startup/sitecustomize.py" in package
    assert any(name.endswith("/LICENSE") for name in names)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_beginners_script(source, request, tmp_path):
    requirement = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    (programs / "git").symlink_to(shutil.which("git"))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "HEADRACE"))}
    settings = {"PATH": str(programs), "MPLBACKEND": "agg", "HEADRACE_CACHE_DIR": str(tmp_path / "cache")}
    isolated = {"cwd": tmp_path, "env": inherited | settings}

    run("pip", "install", "--no-compile", requirement, "matplotlib", **isolated)
    assert run("python", "-c", "import headrace; print(headrace.__file__)", **isolated).startswith(str(tmp_path))
    shutil.copy(ROOT / "examples" / "linear_regression.py", tmp_path)
    assert "step 180, loss 0." in run("headrace", "run", "linear_regression.py", **isolated)
    assert (tmp_path / "linear_regression.png").is_file()
    assert list((tmp_path / "cache").iterdir()), "nothing was compiled"
