import hashlib
import http.server
import json
import os
import pickle
import socket
import threading
import urllib.request
import warnings
from pathlib import Path

import numpy as np
import pytest
from fluid.data import corpora
from fluid.data.recording import plain, recorded
from legacy.launching import run_script

from headrace.fluid import paddle
from headrace.fluid.paddle import dataset
from headrace.fluid.paddle.dataset import common

pytestmark = pytest.mark.filterwarnings("ignore:.*checksum is not the published one")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty cache folder. No test reaches any server but its own."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def open_on_loopback(url, **options):
        if not url.startswith("http://127.0.0.1:"):
            raise OSError("no network")
        return opener.open(url, **options)

    monkeypatch.setattr(urllib.request, "urlopen", open_on_loopback)
    monkeypatch.setattr(common, "DATA_HOME", str(tmp_path / "données"))
    monkeypatch.setattr(dataset.sentiment, "NUM_TRAINING_INSTANCES", 4)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "données"


@pytest.fixture(scope="module")
def files():
    return corpora.stand_ins()


def assert_recorded(cases):
    expected = recorded("corpora")
    for name, value in cases:
        assert plain(value) == expected[name], name


def test_samples_and_dictionaries_are_the_originals(home, files):
    corpora.put(files, home)
    assert_recorded([*corpora.texts(dataset), *corpora.pictures(dataset)])
    assert Path("image/ranges.png").read_bytes().startswith(b"\x89PNG")


def test_text_saved_on_windows_reads_the_same(home):
    corpora.put(corpora.stand_ins(lambda lines: "\r\n".join([*lines, "", ""]).encode("utf-8-sig")), home)
    assert_recorded(corpora.texts(dataset))


def test_resizing_is_the_originals_but_for_rounding():
    """Builds of OpenCV round a cubic filter differently."""
    for ours, theirs in zip(corpora.resized(dataset), recorded("corpora")["resized"]):
        np.testing.assert_allclose(ours, np.reshape(theirs["values"], theirs["shape"]), atol=1, rtol=0)


def test_ids_that_the_original_leaves_to_chance_are_sorted(home, files):
    corpora.put(files, home)
    assert dataset.movielens.get_movie_title_dict() == {"(old)": 0, "the": 1, "tin": 2, "toy": 3}
    assert dataset.movielens.movie_info()[1].value() == [1, [0, 1], [2, 3]]
    assert list(dataset.conll05.get_dict()[2]) == ["B-A0", "I-A0", "B-A1", "I-A1", "B-V", "I-V", "O"]


def test_voc2012(home):
    members = {f"ImageSets/Segmentation/{name}.txt": b"b\r\na\r\n" for name in ("trainval", "train", "val")}
    for seed, name in enumerate("ab"):
        members[f"JPEGImages/{name}.jpg"] = corpora.picture(4, 5 + seed, seed, "JPEG")
        members[f"SegmentationClass/{name}.png"] = corpora.picture(4, 5 + seed, seed)
    archive = corpora.tar({f"VOCdevkit/VOC2012/{name}": data for name, data in members.items()}, "w")
    corpora.put({"voc2012/VOCtrainval_11-May-2012.tar": archive}, home)
    for read in dataset.voc2012.train(), dataset.voc2012.test(), dataset.voc2012.val():
        (first, _), (second, classes) = read()
        assert (first.shape, second.shape) == ((4, 6, 3), (4, 5, 3))
        np.testing.assert_array_equal(classes, np.random.RandomState(0).randint(0, 256, (4, 5, 3), "uint8"))


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("mnist/t10k-images-idx3-ubyte.gz", lambda: dataset.mnist.test()()),
        ("cifar/cifar-10-python.tar.gz", lambda: dataset.cifar.train10()()),
        ("uci_housing/housing.data", lambda: dataset.uci_housing.train()()),
        ("imdb/imdb%2FaclImdb_v1.tar.gz", lambda: dataset.imdb.word_dict()),
        ("movielens/movielens%2Fml-1m.zip", lambda: dataset.movielens.train()()),
        ("conll05st/conll05st-tests.tar.gz", lambda: dataset.conll05.test()()),
        ("wmt14/wmt14.tgz", lambda: dataset.wmt14.gen(9)()),
        ("flowers/setid.mat", lambda: dataset.flowers.valid()()),
    ],
)
def test_a_file_that_is_cut_off_is_named(home, files, name, use):
    corpora.put({**files, name: files[name][: len(files[name]) // 2]}, home)
    with pytest.raises(ValueError, match=f"{name}: the file is cut off"):
        list(use())


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_archives_run_nothing_and_write_nothing(home):
    archive = corpora.tar({"../data_batch_1": pickle.dumps(MakesFolder())})
    corpora.put({"cifar/cifar-10-python.tar.gz": archive}, home)
    with pytest.raises(ValueError, match=r"data_batch_1: .*mkdir"):
        next(dataset.cifar.train10()())
    assert sorted(path.name for path in home.parent.rglob("*")) == ["cifar", "cifar-10-python.tar.gz", home.name]


@pytest.fixture
def server():
    """Its URL, and the list of what it will answer with. Each answer claims to be five bytes long."""
    answers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if answers else 404)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(answers.pop(0) if answers else b"")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/words.txt", answers
        running.shutdown()


CHECKSUM = hashlib.md5(b"hello").hexdigest()


def test_a_download_is_repeated_until_it_matches_and_then_kept(home, server):
    url, answers = server
    answers += [b"he", b"hullo", b"hello"]
    for _ in range(2):
        assert common.download(url, "set", CHECKSUM) == str(home / "set" / "words.txt")
    assert [path.read_bytes() for path in (home / "set").iterdir()] == [b"hello"]


@pytest.mark.parametrize(("given", "cause"), [([b"hullo"] * 3, "has the checksum"), ([], "404")])
def test_a_failed_download_leaves_nothing(home, server, given, cause):
    url, answers = server
    answers += given
    with pytest.raises(RuntimeError, match=cause):
        common.download(url, "set", CHECKSUM)
    assert not list((home / "set").iterdir())


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setattr(common, "_TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(RuntimeError, match="timed out"):
        common.download(f"http://127.0.0.1:{silent.getsockname()[1]}/words.txt", "set", CHECKSUM)


def test_offline_the_error_says_what_to_put_where(home):
    with pytest.raises(RuntimeError) as raised:
        dataset.uci_housing.train()
    assert dataset.uci_housing.URL in str(raised.value)
    assert str(raised.value).endswith(f"save it as {home}/uci_housing/housing.data")


def test_a_stand_in_is_used_after_one_warning(home):
    corpora.put({"set/mine": b"other"}, home)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        paths = {common.download("unused", "set", CHECKSUM, "mine") for _ in range(3)}
    assert (paths, len(seen), seen[0].filename) == ({str(home / "set" / "mine")}, 1, __file__)


@pytest.mark.parametrize(("writing", "reading"), [({}, {}), ({"dumper": json.dump}, {"loader": json.load})])
def test_split_files_are_dealt_out_to_trainers(writing, reading):
    common.split(lambda: range(7), 2, **writing)
    shares = [list(common.cluster_files_reader("*.pickle", 2, trainer, **reading)()) for trainer in range(2)]
    assert shares == [[0, 1, 4, 5], [2, 3, 6]]


def test_images_are_batched_from_an_archive():
    Path("set.tgz").write_bytes(corpora.tar({name: name.encode() for name in "abcd"}))
    listing = dataset.image.batch_images_from_tar("set.tgz", "train", {"a": 1, "c": 2, "d": 3}, 2)
    batches = [pickle.loads(Path(path).read_bytes()) for path in Path(listing).read_text().splitlines()]
    assert batches == [{"label": [1, 2], "data": [b"a", b"c"]}, {"label": [3], "data": [b"d"]}]


def test_images_that_cannot_be_used():
    Path("é.png").write_bytes(corpora.picture(4, 6, 0))
    assert dataset.image.load_and_transform("é.png", 8, 5, False).shape == (3, 5, 5)
    assert dataset.image.load_image("absent.png") is None
    with pytest.raises(ValueError, match=r"absent\.png is missing"):
        dataset.image.load_and_transform("absent.png", 8, 5, False)
    with pytest.raises(ValueError, match="cannot crop 5 by 5 from an image of 4 by 6"):
        dataset.image.center_crop(dataset.image.load_image("é.png"), 5)


def test_plots(monkeypatch):
    ploter = paddle.utils.Ploter("train", "test")
    for step in range(3):
        ploter.append("train", step, np.array([1 / (step + 1)]))
    ploter.plot()
    ploter.plot("cost")
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="'cost' is not one of the titles"):
        ploter.append("cost", 0, 0)
    monkeypatch.setenv("DISABLE_PLOT", "True")
    paddle.utils.plot.Ploter("train").plot("off.png")
    assert not Path("off.png").exists()


def test_compat():
    compat, words = paddle.compat, [b"caf\xc3\xa9", None]
    assert compat.to_text(words, inplace=True) is words
    assert (words, compat.to_bytes({"é"}), compat.to_text({b"a": b"b"})) == (["café", None], {b"\xc3\xa9"}, {"a": "b"})
    assert [compat.round(2.5), compat.round(-0.5), compat.round(0.125, 2)] == [3.0, -1.0, 0.13]


def test_import_paddle_gives_the_data_sets_when_they_are_used(tmp_path):
    source = """
        import sys, paddle
        print([name for name in sys.modules if name.endswith((".mnist", "cv2", "matplotlib", "urllib.request"))])
        import paddle.dataset.imdb as imdb
        from paddle.utils.plot import Ploter
        print(paddle.dataset.imdb is imdb, paddle.dataset.mnist.train.__name__, paddle.version.commit[:7])
    """
    assert run_script(tmp_path, source) == ["[]", "True train 8e1712a"]
