"""The aliases win over whatever a script does to reach an original."""

import sys

import pytest
from legacy.launching import run_script, write

FAILS = "raise SystemExit('the original was loaded')"
ORIGINALS = {
    f"{folder}{name}.py": FAILS
    for folder in ("", "root/python/")
    for name in ("caffe/__init__", "caffe/proto/__init__", "caffe/proto/caffe_pb2", "theano/__init__", "theano/tensor")
}


@pytest.mark.parametrize(
    "edit",
    [
        "sys.path.insert(0, 'root/python')",
        "sys.meta_path.insert(0, PathFinder)",
        "sys.meta_path = [PathFinder] + sys.meta_path",
        "sys.meta_path[:] = [BuiltinImporter, FrozenImporter, PathFinder]",
    ],
)
def test_edits_of_the_search(tmp_path, edit):
    write(tmp_path, ORIGINALS)
    source = f"""
        import importlib, sys
        from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
        {edit}
        from caffe.proto import caffe_pb2
        {edit}
        print(caffe_pb2.__name__, importlib.import_module("theano.tensor").__name__)
    """
    assert run_script(tmp_path, source) == ["headrace.caffe.proto.caffe_pb2 headrace.theano.tensor"]


def test_probing_reloading_and_loading_by_hand(tmp_path):
    write(tmp_path, ORIGINALS)
    source = """
        import importlib.util, sys
        spec = importlib.util.find_spec("caffe")
        by_hand = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(by_hand)
        del sys.modules["caffe"]
        import caffe
        print(by_hand.Net is caffe.Net, spec.origin == caffe.__file__, importlib.reload(caffe).__name__)
    """
    assert run_script(tmp_path, source) == ["True True headrace.caffe"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="imp is gone")
@pytest.mark.parametrize("originals", [{}, ORIGINALS], ids=["alone", "beside the original"])
def test_imp(tmp_path, originals):
    write(tmp_path, {**originals, "backends/caffe.py": "", "mine/__init__.py": "x = 1"})
    source = """
        import imp
        found = imp.find_module("caffe")
        caffe = imp.load_module("caffe", *found)
        print(caffe.__name__, caffe.__path__ == [found[1]])
        print(imp.find_module("caffe", ["backends"])[1], imp.load_module("mine", *imp.find_module("mine")).x)
    """
    assert run_script(tmp_path, source, PYTHONWARNINGS="ignore") == ["headrace.caffe True", "backends/caffe.py 1"]
