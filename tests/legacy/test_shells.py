import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from legacy.launching import HEADRACE_RUN, launch, printed, write

import headrace

ODD = """a b'c"$(touch run)*é中"""
WHERE = "import numpy, paddle; print(paddle.__version__, numpy.int(1))"
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "both, unended": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").rstrip(),
}


def run_job(folder, text, **variables):
    write(folder, {"job.sh": text})
    return printed(folder, *HEADRACE_RUN, "job.sh", **variables)


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("shebang", [b"#!/bin/sh -e", b"#!/usr/bin/env bash\nset -e"])
def test_name_arguments_input_and_status(tmp_path, shebang, saved):
    body = b"""
printf '[%s]' "$0" \\
    "$@"  # \xd6\xd0 is not UTF-8
read line
cat <<END
$line
END
yes | head -1
(exit 7)
echo unreachable
"""
    write(tmp_path, {f"{ODD}/job": (text := SAVED_AS[saved](shebang + body))})
    command = [*HEADRACE_RUN, f"{ODD}/job", "a b", "--", "", "-h"]
    done = subprocess.run(command, cwd=tmp_path, input="typed\n", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (7, f"[{ODD}/job][a b][--][][-h]typed\ny\n", "")
    assert [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()] == [text]


@pytest.mark.parametrize("saved", ["clean", "crlf"])
def test_bash_knows_its_file_and_line(tmp_path, saved):
    text = b'echo "${BASH_SOURCE[0]}" $LINENO\n. ./other.sh\nbash other.sh\necho "$BASH_SOURCE" $LINENO\n'
    write(tmp_path, {"other.sh": 'echo "${BASH_SOURCE[0]}"'})
    long_text = SAVED_AS[saved](text + b"# more than an argument can hold\n" * 5000)
    assert run_job(tmp_path, long_text) == ["job.sh 1", "./other.sh", "other.sh", "job.sh 4"]


@pytest.mark.parametrize("shebang", ["/usr/bin/env -S A=1 bash -u", " /absent/bash -u # strict", "/bin/bash -u -"])
def test_forms_of_a_shebang(tmp_path, shebang):
    assert run_job(tmp_path, f"#!{shebang}\r\n[[ $- = *u* ]] && echo yes".encode()) == ["yes"]


def test_python_under_a_shell_scripts_name(tmp_path):
    assert run_job(tmp_path, f"#!/usr/bin/env python\n{WHERE}") == ["1.8.5 1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"#!/bin/bahs\n", "asks for /bin/bahs, which is not installed"),
        ("echo\n".encode("utf-16"), "in UTF-16"),
        (b"# a\recho\r", "CR alone"),
    ],
)
def test_scripts_that_cannot_run(tmp_path, text, words):
    write(tmp_path, {"job.sh": text})
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "job.sh")
    assert status == 126 and words in errors and "Traceback" not in errors


@pytest.mark.parametrize(("trap", "status"), [("trap 'exit 5' TERM", 5), ("", -signal.SIGTERM)])
def test_signals_reach_the_script(tmp_path, trap, status):
    write(tmp_path, {"job.sh": f"{trap}\necho $$\nfor i in $(seq 300); do sleep 0.1; done"})
    with subprocess.Popen([*HEADRACE_RUN, "job.sh"], cwd=tmp_path, stdout=subprocess.PIPE) as job:
        assert int(job.stdout.readline()) == job.pid
        job.terminate()
        assert job.wait(60) == status


def test_every_python_has_the_aids_though_pythonpath_is_replaced(tmp_path):
    text = f"#!/usr/bin/env python\nimport mine; {WHERE}\n".encode()
    write(
        tmp_path, {"x.py": text, "dos.py": SAVED_AS["crlf"](text), "lib/mine.py": "", "lib/paddle/__init__.py": "1/0"}
    )
    job = f"""
        set -eu
        export PYTHONPATH=lib
        chmod +x x.py dos.py
        python -u x.py; python3 -m x; python3.7 - <x.py; ./x.py; ./dos.py
        unset PYTHONPATH HEADRACE_LEGACY
        python -c '{WHERE}'
        python -c 'import headrace; print(headrace.__file__)'
    """
    assert run_job(tmp_path, job, PATH=os.defpath) == ["1.8.5 1"] * 6 + [headrace.__file__]


def test_the_name_says_which_python_is_meant(tmp_path):
    job = """
        show() { "$1" -c 'import os; print(os.environ.get("HEADRACE_PYTHON"))'; }
        show python; show python2; show python2.7
        export HEADRACE_PYTHON=2
        show python; show python3
    """
    assert run_job(tmp_path, job) == ["None", "2", "2", "2", "None"]


def test_caffes_programs_by_their_bare_names(tmp_path):
    write(tmp_path, {"argparse.py": "1/0"} if sys.version_info >= (3, 11) else {})
    write(tmp_path, {"in/job.sh": "cd ..; PYTHONPATH=none; caffe train -h; convert_imageset.bin -h"})
    usages = [line.split()[3] for line in printed(tmp_path / "in", *HEADRACE_RUN, "job.sh") if "usage:" in line]
    assert usages == ["train", "convert_imageset"]


def test_odd_paths_of_python_headrace_and_the_cache(tmp_path):
    (tmp_path / ODD).mkdir()
    (tmp_path / ODD / "env").symlink_to(sys.prefix)
    shutil.copytree(Path(headrace.__file__).parent, tmp_path / ODD / "headrace")
    python = tmp_path / ODD / "env" / Path(sys.executable).relative_to(sys.prefix)
    show = "import caffe, sys; print(sys.executable, caffe.__file__)"
    write(tmp_path, {"job.sh": f"PYTHONPATH=none; python -c '{show}'; command -v python"})
    variables = {"PYTHONPATH": str(tmp_path / ODD), "HEADRACE_CACHE_DIR": str(tmp_path / ODD)}
    found, launcher = printed(tmp_path, python, "-m", "headrace", "run", "job.sh", **variables)
    assert found == f"{python} {tmp_path / ODD}/headrace/caffe/__init__.py"
    assert Path(launcher).is_relative_to(tmp_path / ODD) and not (tmp_path / "run").exists()


def test_jobs_start_at_once_and_their_children_outlive_them(tmp_path):
    child = "for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; python2 -c 'import visualdl; print(1)'"
    write(tmp_path, {"job.sh": f"({child}) &"})
    options = {"cwd": tmp_path, "env": os.environ | {"HEADRACE_CACHE_DIR": "new"}, "stdout": subprocess.PIPE}
    jobs = [subprocess.Popen([*HEADRACE_RUN, "job.sh"], **options) for _ in range(4)]
    assert [job.wait(60) for job in jobs] == [0] * 4
    (tmp_path / "go").touch()
    assert [job.communicate(timeout=60)[0] for job in jobs] == [b"1\n"] * 4
    [folder] = (tmp_path / "new/launchers").iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_a_damaged_launcher_is_written_again(tmp_path):
    [launcher] = run_job(tmp_path, "command -v python", HEADRACE_CACHE_DIR="cache")
    Path(launcher).write_text("")
    assert run_job(tmp_path, "python -c 'print(1)'", HEADRACE_CACHE_DIR="cache") == ["1"]


@pytest.mark.parametrize("cache", ["a:b", "job.sh", "shared"])
def test_an_unfit_cache_gives_way_to_the_temporary_folder(tmp_path, cache):
    (tmp_path / "shared/launchers").mkdir(parents=True)
    (tmp_path / "shared/launchers").chmod(0o777)
    variables = {"HEADRACE_CACHE_DIR": cache, "TMPDIR": str(tmp_path)}
    [launcher] = run_job(tmp_path, "command -v python", **variables)
    home = Path(launcher).parents[1]
    assert home == tmp_path / f"headrace-launchers-{os.geteuid()}"
    home.chmod(0o777)
    status, _, errors = launch(tmp_path, *HEADRACE_RUN, "job.sh", **variables)
    assert status == 126 and f"{home}: another user could write to it" in errors


def test_a_python_script_loads_no_launchers(tmp_path):
    write(tmp_path, {"x.py": "import sys; print({'headrace.legacy.launchers', 'numpy'} & set(sys.modules))"})
    assert printed(tmp_path, *HEADRACE_RUN, "x.py") == ["set()"]
