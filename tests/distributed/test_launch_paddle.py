"""`paddle.distributed.launch` and `launch_ps`, beside what record_launchers.py saw Fluid 1.8.5's do."""

import json
from pathlib import Path

import pytest
from distributed.jobs import free_endpoints, headrace
from distributed.launched import MEMBER, reports_by_name

pytestmark = pytest.mark.slow

RECORDED = json.loads(Path(__file__).with_name("launchers.json").read_text())


def paddle(words, *program):
    return headrace("run", "-m", *f"paddle.distributed.{words}".split(), *program)


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["words"])
def test_each_process_gets_the_originals_variables(jobs, case):
    job = jobs.start(paddle(case["words"], MEMBER, "variables", "--log_dir", "x"), case["given"])
    assert job.status() == 0, job.output
    logs = {path.name: json.loads(path.read_text().removeprefix("REPORT")) for path in jobs.folder.glob("logs/*")}
    assert logs.keys() == case["logs"].keys()
    for name, expected in case["logs"].items():
        assert logs[name].items() >= (expected | {"arguments": ["--log_dir", "x"]}).items()


@pytest.mark.parametrize(("visible", "ranks"), [("", 1), ("3,4", 2)])
def test_there_is_a_rank_for_each_visible_device(jobs, visible, ranks):
    job = jobs.start(
        paddle("launch --print_config False --log_level 30", MEMBER, "ring"), {"CUDA_VISIBLE_DEVICES": visible}
    )
    assert [seen["arguments"] for seen in job.reports()] == [[ranks * (ranks + 1) // 2]] * ranks
    assert len(job.output.splitlines()) == ranks


def test_the_launchers_of_two_machines_make_one_ring(jobs):
    port = free_endpoints(1)[0].rpartition(":")[2]
    words = f"launch --cluster_node_ips 127.0.0.1,127.0.0.2 --started_port {port} --selected_gpus 0,1 --node_ip"
    nodes = [jobs.start(paddle(words, f"127.0.0.{node}", MEMBER, "ring"), {"HEADRACE_TOKEN": "t"}) for node in (1, 2)]
    found = [{name: seen["arguments"] for name, [seen] in reports_by_name(node).items()} for node in nodes]
    assert found == [{"rank 0": [10], "rank 1": [10]}, {"rank 2": [10], "rank 3": [10]}]


def test_launch_ps_runs_servers_and_trainers(jobs):
    job = jobs.start(paddle(f"launch_ps --server_num 1 --endpoints {free_endpoints(1)[0]}", MEMBER, "with_servers"))
    assert job.status() == 0, job.output
    assert '"arguments": [0, 10]' in (jobs.folder / "logs/workerlog.1").read_text()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("launch --cluster_node_ips 0.0.0.0,127.0.0.1", "needs HEADRACE_TOKEN"),
        ("launch --node_ip 127.0.0.9", "not among --cluster_node_ips"),
        ("launch --selected_gpus a", "--selected_gpus must be numbers"),
        ("launch_ps --endpoints 127.0.0.1:7000", "--endpoints lists only 1"),
        ("launch_ps --cluster_node_ips 127.0.0.1,127.0.0.2", "launch_ps runs on one"),
    ],
)
def test_a_bad_command_gets_one_error(jobs, words, text):
    output = jobs.start(paddle(words, MEMBER, "variables")).failure()
    assert text in output and "Traceback" not in output and "REPORT" not in output


def test_the_package_can_be_imported(jobs):
    (jobs.folder / "imports.py").write_text(
        "import paddle\npaddle.distributed.utils\nfrom paddle.distributed import launch, launch_ps, fs_wrapper\n"
        "assert callable(launch.launch) and callable(launch_ps.launch)\n"
        "assert fs_wrapper.LocalFS().stat('.')\npaddle.distributed.utils.get_cluster()"
    )
    output = jobs.start(headrace("run", "imports.py")).failure()
    assert "paddle.distributed.utils.get_cluster belongs to" in output
