"""Fluid's clients for HDFS, on other file systems."""

import os

import pytest
from legacy.launching import run_script
from storage.stores import contents, fill

from headrace import fluid
from headrace.errors import ProgramError
from headrace.files import as_path
from headrace.fluid.hadoop import Hadoop
from headrace.fluid.incubate.fleet.utils.hdfs import HDFSClient
from headrace.fluid.paddle.distributed.fs_wrapper import BDFS, LocalFS

TREE = {"a": b"1", "b c": b"2", "sub/d": b" 3\n"}


def root_of(folder):
    return str(folder) if "://" in str(folder) else f"file://{folder}"


def client_of(kind, folder):
    return kind("/no/hadoop", {"fs.default.name": root_of(folder), "hadoop.job.ugi": "me,secret"})


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("/a/b", "hdfs://node:9000/a/b"),
        ("hdfs:/a", "hdfs://node:9000/a"),
        ("hdfs:///a", "hdfs://node:9000/a"),
        ("afs:/a", "hdfs://node:9000/a"),
        ("a", "hdfs://node:9000/user/me/a"),
        ("hdfs://other:1/a", "hdfs://other:1/a"),
    ],
)
def test_hadoops_paths(given, meant):
    hadoop = Hadoop.named("hdfs://node:9000/", "me,hunter2")
    path = hadoop.path(given)
    assert (str(path), path.options["user"]) == (meant, "me")
    assert "hunter2" not in f"{hadoop!r} {path!r}"


def test_the_tools_import_as_scripts_spell_them(tmp_path):
    source = """
        from paddle.distributed.fs_wrapper import LocalFS
        from paddle.fluid.contrib.utils import hdfs_utils, load_persistables_for_increment
        from paddle.fluid.incubate.fleet import collective
        from paddle.fluid.incubate.fleet.utils.fleet_util import FleetUtil
        from paddle.fluid.incubate.fleet.utils.hdfs import HDFSClient

        print(LocalFS is collective.LocalFS, HDFSClient is hdfs_utils.HDFSClient)
        try:
            FleetUtil()
        except ValueError as error:
            print("PSLib" in str(error))
    """
    assert run_script(tmp_path, source) == ["True False", "True"]


def test_swapped_settings_do_not_show_the_password():
    with pytest.raises(ProgramError, match="must be a URL") as caught:
        BDFS("me,hunter2", "hdfs://node:9000").stat("/a")
    assert "hunter2" not in str(caught.value)


def test_the_client_of_contrib(folder):
    client = client_of(fluid.contrib.HDFSClient, folder)
    fill("here", TREE)
    fluid.contrib.multi_upload(client, "/data", "here")
    assert contents(folder / "data") == TREE
    assert client.ls("/data/") == ["/data/a", "/data/b c", "/data/sub"] and client.ls("/absent") == []
    assert client.lsr("/data", only_file=False) == ["/data/a", "/data/b c", "/data/sub", "/data/sub/d"]
    assert client.lsr("/data/sub") == client.ls("/data/sub/d") == ["/data/sub/d"]
    assert fluid.contrib.multi_download(client, "/data", "./own", 0, 2) == ["./own/a", "./own/sub/d"]
    assert contents("own") == {"a": b"1", "sub/d": b" 3\n"}

    fill("here", {"a": b"new"})
    assert [client.upload("/data", "here/a"), client.upload("/data", "here")] == [False, False]
    assert client.upload("/data", "here/a", overwrite=True) and contents(folder / "data") == TREE | {"a": b"new"}
    assert [client.download("/data/a", "own"), client.download("/absent", "own")] == [False, False]
    assert client.download("/data/a", "own", overwrite=True) and contents("own")["a"] == b"new"

    assert [client.rename("/data/a", "/data/b c"), client.rename("/absent", "/x")] == [False, False]
    assert client.rename("/data/a", "/data/b c", overwrite=True) and client.rename("/data/b c", "/data/sub")
    assert client.rename("/data/sub", "/moved") and contents(folder) == {"moved/b c": b"new", "moved/d": b" 3\n"}
    assert (client.is_dir("/moved"), client.is_dir("/moved/d"), client.makedirs("/moved")) == (True, False, None)
    assert client.delete("/moved") and client.delete("/moved") and not client.is_exist("/moved/d")


def test_the_client_of_the_fleets(folder):
    client = client_of(HDFSClient, folder)
    fill("here", TREE)
    fill(folder, {"data/a": b"old", "data/other": b"x"})
    client.upload("/data", "here")
    assert contents(folder / "data") == TREE | {"a": b"old", "other": b"x"}
    client.upload("/data", "here", overwrite=True)
    assert contents(folder / "data") == TREE
    assert (client.cat("/data/sub/d"), client.cat("/data"), client.is_file("/data")) == ("3", "", False)
    assert client.lsr("/data", ["/data/a"]) == ["/data/b c", "/data/sub/d"]
    assert client.download("/data", "back") == [f"back/{name}" for name in TREE] and contents("back") == TREE
    assert [client.upload_dir("/all", "here/sub/", overwrite) for overwrite in (False, False, True)] == [1, 0, 1]
    assert contents(folder / "all") == {"sub/d": b" 3\n"}
    assert [client.split_files(list("abcde"), own, 2) for own in range(2)] == [list("abc"), list("de")]


def test_the_wrappers(folder):
    fs, local = BDFS(root_of(folder), "me,secret"), LocalFS()
    fill("here", TREE)
    fs.upload("here", "/x")
    fs.mv("/x", "/y")
    assert (fs.ls_dir("/y"), fs.list_dirs("/absent"), fs.stat("/x/a")) == ((["sub"], ["a", "b c"]), [], False)
    with pytest.raises(FileExistsError):
        fs.upload("here/a", "/y")
    local.mkdir("in to/deep")
    fs.download("/y", "in to")
    local.mv("in to/y", "back")
    assert contents("back") == TREE and local.list_dirs("back") == ["sub"]
    fs.rm("/y/a")
    fs.rmr("/y/sub")
    assert contents(folder) == {"y/b c": b"2"}
    for name in ("back/a", "back", "back", "here", ""):
        local.delete(name)
    assert local.ls_dir(".") == ["in to"]


def test_a_name_in_a_store_cannot_lead_out_of_the_local_folder():
    fill("memory://dots", {"data/../escaped": b"x"})
    with pytest.raises(OSError, match="leads out"):
        client_of(HDFSClient, as_path("memory://dots")).download("/data", "back")
    assert os.listdir() == ["back"]
