import numpy as np
import pytest
from legacy.launching import WHILE_NUMPY_HAS_TOSTRING, run_script, write

from headrace.legacy.old_calls import old_call, old_function


def test_numpy_takes_its_old_calls(tmp_path):
    source = """
        import numpy as np
        copy = np.fromstring(np.arange(3, dtype="int32").tostring(), dtype="int32")
        copy[0] = 7
        print(copy, copy.ptp(), np.fromstring("1 2", int, sep=" "))
        print(np.array([[1, 2], [3]]).tolist(), np.asarray([(np.zeros(3), 1), (np.ones(3), 0)]).shape)
        try:
            np.array([[1, 2], [3]], dtype="int64")
        except ValueError:
            print("refused")
    """
    assert run_script(tmp_path, source, **WHILE_NUMPY_HAS_TOSTRING) == [
        "[7 1 2] 6 [1 2]",
        "[[1, 2], [3]] (2, 2)",
        "refused",
    ]


def test_numpy_takes_its_old_keywords(tmp_path):
    source = """
        import numpy as np
        a = np.reshape(np.array([1, 2], copy=False), newshape=[2, 1])
        print(a.shape, np.array(a, copy=False) is a, np.percentile(a, 50, interpolation="lower"), np.quantile(a, 0.5))
    """
    assert run_script(tmp_path, source) == ["(2, 1) True 1 1.5"]


def test_the_standard_library_takes_its_old_calls(tmp_path):
    source = """
        import array, random, threading
        from xml.etree import ElementTree
        print(random.sample({"a": 1}.keys(), 1) + random.sample({"b": 1}, 1))
        print(random.randint(4 / 2, 2), array.array("b", [65]).tostring())
        root = ElementTree.fromstring("<a><b><b/></b></a>")
        print(len(root.getchildren()), len(root.getiterator("b")), ElementTree.tostring(root[0][0]))
        print(threading.current_thread().isAlive())
    """
    assert run_script(tmp_path, source) == ["['a', 'b']", "2 b'A'", "1 2 b'<b />'", "True"]


def test_yaml_gets_a_loader_unless_it_is_given_one(tmp_path):
    write(tmp_path, {"yaml.py": "FullLoader = 'full'\ndef load(stream, Loader): return Loader"})
    source = "import yaml; print(yaml.load(''), yaml.load('', 'safe'), yaml.load('', Loader='base'))"
    assert run_script(tmp_path, source) == ["full safe base"]


def test_pillow_measures_text(tmp_path):
    pytest.importorskip("PIL")
    source = """
        from PIL import Image, ImageDraw, ImageFont
        width, height = size = ImageDraw.Draw(Image.new("L", (9, 9))).textsize("label")
        print(width > height > 0, size == ImageFont.load_default().getsize("label"))
    """
    assert run_script(tmp_path, source) == ["True True"]


def test_rescaling_keeps_the_colours(tmp_path):
    pytest.importorskip("skimage")
    source = """
        import numpy as np
        from skimage.transform import rescale
        print(rescale(np.ones((2, 2, 3)), 2).shape, rescale(np.ones((2, 2, 3)), 2, multichannel=False).shape)
    """
    assert run_script(tmp_path, source) == ["(4, 4, 3) (4, 4, 6)"]


def test_other_owners_keep_their_meaning(tmp_path):
    source = """
        import numpy as np
        class Own(np.ndarray):
            def tostring(self):
                return "own"
        print(np.zeros(1).view(Own).tostring())
        try:
            [].tostring()
        except AttributeError as error:
            print(error)
    """
    assert run_script(tmp_path, source) == ["own", "'list' object has no attribute 'tostring'"]


def test_sizes_may_be_whole_floats(tmp_path):
    source = """
        import numpy as np
        two = np.sqrt(4)
        made = [
            np.zeros((two, 3.0), "uint8"), np.ones(shape=np.ceil([1.5])), np.full(two, 1.0), np.eye(two),
            np.zeros(4).reshape(two, -1), np.reshape([1, 2], [two, 1]), np.reshape(a=[1, 2], newshape=two),
            np.linspace(0.0, 1.0, two), np.random.randint(0, 5, size=two), np.random.randn(two, np.float32(1)),
        ]
        print(*["x".join(map(str, each.shape)) for each in made], made[2].dtype)
    """
    assert run_script(tmp_path, source) == ["2x3 2 2 2x2 2x2 2x1 2 2 2 2x1 float64"]
    with pytest.raises(TypeError, match="integer"):
        old_call(np, "zeros")(2.5)


def test_ragged_weights_are_saved_and_loaded(tmp_path):
    source = """
        import numpy as np
        weights = [np.ones((2, 3)), np.zeros(3)]
        np.save("weights.npy", weights)
        np.savez("weights.npz", weights=weights)
        print([each.shape for each in np.load("weights.npy")], np.load("weights.npz")["weights"].dtype)
    """
    assert run_script(tmp_path, source) == ["[(2, 3), (3,)] object"]
    with pytest.raises(ValueError, match="allow_pickle"):
        old_call(np, "load")(tmp_path / "weights.npy", allow_pickle=False)


def test_generators_are_stacked_and_scalars_give_their_bytes(tmp_path):
    source = """
        import numpy as np
        print(np.hstack([n] for n in (1, 2)), np.stack({0: [1], 1: [2]}.values(), axis=1))
        print(np.uint8(65).tostring(), np.ndarray.tostring(np.array([66], "uint8")))
    """
    assert run_script(tmp_path, source, **WHILE_NUMPY_HAS_TOSTRING) == ["[1 2] [[1 2]]", "b'A' b'B'"]


def test_a_bare_name_is_mended_only_if_it_is_the_librarys_function():
    assert old_function(np.fromstring, "fromstring")(b"\1\2", "uint8").tolist() == [1, 2]
    assert old_function(np.array, "array")([[1], [2, 3]]).dtype == object
    assert old_function(list, "array") is list
