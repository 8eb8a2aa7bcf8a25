import shutil
from xml.etree import ElementTree

import pytest
from google.protobuf import text_format

from headrace import caffe
from headrace.caffe.proto.caffe_pb2 import NetParameter
from headrace.errors import ProgramError

NET = text_format.Parse(
    """
    layer { name: "train" type: "Data" top: "x" include { phase: TRAIN } data_param { batch_size: 8 } }
    layer { name: "test" type: "Data" top: "x" exclude { phase: TRAIN } }
    layer { name: "conv" type: "Convolution" bottom: "x" top: "y" param { lr_mult: 3 }
            convolution_param { num_output: 6 kernel_h: 3 kernel_w: 5 stride: 2 } }
    layer { name: "pool" type: "Pooling" bottom: "y" top: "z" pooling_param { pool: AVE kernel_size: 2 } }
    """,
    NetParameter(),
)

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Debian's graphviz")


def test_the_graph_has_the_layers_of_a_phase():
    graph = caffe.draw.get_pydot_graph(NET, "TB", phase=caffe.TEST, display_lrm=True)
    labels = {node.get_name(): node.get_label().strip('"') for node in graph.get_nodes()}
    conv = "conv (Convolution) kernel size: 3x5 stride: 2 pad: 0 lr mult: 3.0, 1.0"
    pool = "pool (AVE Pooling) kernel size: 2 stride: 1 pad: 0"
    edges = {(labels[edge.get_source()], labels[edge.get_destination()]): edge for edge in graph.get_edges()}
    assert edges.keys() == {("test (Data)", "x"), ("x", conv), (conv, "y"), ("y", pool), (pool, "z")}
    assert edges[conv, "y"].get_label() == "6"


def test_the_old_form_is_drawn():
    old = text_format.Parse('layers { name: "a" type: RELU bottom: "x" top: "x" }', NetParameter())
    assert rb"a\n(ReLU)" in caffe.draw.draw_net(old, "LR", "raw")


@needs_graphviz
def test_names_are_shown_as_they_are(tmp_path):
    names = ["node", "a:b", 'x" color="red', "{a|<b>}", "<b>", "back\\", "\\N", "&lt;", "größe"]
    net = NetParameter(name='"\\', layer=[{"name": name, "type": "ReLU", "top": [name]} for name in names])
    caffe.draw.draw_net_to_file(net, tmp_path / "net.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "net.svg").findall(".//{*}text")]
    assert sorted(texts) == sorted([*names, *names, *["(ReLU)"] * len(names)])


@needs_graphviz
def test_a_failure_keeps_the_old_file(tmp_path):
    (path := tmp_path / "net.typo").write_text("old")
    with pytest.raises(ProgramError, match="Graphviz cannot draw"):
        caffe.draw.draw_net_to_file(NET, path)
    assert path.read_text() == "old"


def test_without_graphviz_there_is_only_the_source(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="apt install graphviz"):
        caffe.draw.draw_net_to_file(NET, tmp_path / "net.png")
    caffe.draw.draw_net_to_file(NET, tmp_path / "net.raw")
    [written] = tmp_path.iterdir()
    assert "Batch 8" in written.read_text()
