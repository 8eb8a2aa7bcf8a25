from visualdl.logs import classifier, loop, read

from headrace import fluid
from headrace.visualdl import LogWriter


def drawn(model, folder):
    """The nodes by name, each of which must come after its inputs."""
    LogWriter(folder).add_graph(model)
    nodes = {}
    for node in read(folder).Graph().node:
        assert node.name not in nodes
        assert all(name.partition(":")[0] in nodes for name in node.input)
        nodes[node.name] = node
    assert not any(name.rpartition("/")[0] in nodes for name in nodes)
    return nodes


def test_boxes_are_scopes_layers_and_phases(tmp_path):
    nodes = drawn(fluid.CompiledProgram(classifier()), tmp_path)
    [conv] = [node for name, node in nodes.items() if name.startswith("features") and name.endswith("conv2d_0/conv2d")]
    assert conv.input == ["image", conv.name + "_0.w_0"]
    assert [dim.size for dim in conv.attr["_output_shapes"].list.shape[0].dim] == [-1, 8, 26, 26]
    assert conv.attr["strides"].s == b"[1, 1]"
    assert b"logs.py:" in conv.attr["made at"].s
    assert {name for name, node in nodes.items() if node.op == "Placeholder"} == {"image", "label"}
    assert {"gradients/fc_0/mul_grad", "optimizer/fc_0/adam"} <= set(nodes)


def test_a_block_is_a_box_inside_its_operators(tmp_path):
    program = loop()
    nodes = drawn(program, tmp_path)
    assert "while_0/conditional_block_0/fc_0/tanh" in nodes
    assert nodes["mean"].input[0].startswith("while_0/while")
    assert "less_than" in nodes["while_0/while"].input
    operators = [node for node in nodes.values() if node.op not in ("Variable", "Placeholder")]
    assert len(operators) == sum(len(block.ops) for block in program.blocks)


def test_a_saved_model_with_awkward_names(tmp_path):
    program, startup, executor = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(program, startup):
        result = fluid.layers.relu(fluid.data("relu", [1]) + fluid.data("^a/b:1", [1]))
    fluid.io.save_inference_model(str(tmp_path / "model"), ["relu", "^a/b:1"], [result], executor, program)
    nodes = drawn(tmp_path / "model", tmp_path / "log")
    assert [name for name, node in nodes.items() if node.op == "Placeholder"] == ["relu", "_a_b_1"]
    assert list(nodes.values())[-1].op == "fetch"


def test_a_recurrent_net_with_its_backward_pass(tmp_path):
    program = fluid.Program()
    with fluid.program_guard(program, fluid.Program()):
        words, rnn = fluid.data("words", [None, 4], lod_level=1), fluid.layers.DynamicRNN()
        with rnn.block():
            word, state = rnn.step_input(words), rnn.memory(shape=[4])
            rnn.update_memory(state, following := fluid.layers.fc([word, state], 4))
            rnn.output(following)
        fluid.optimizer.SGD(0.1).minimize(fluid.layers.mean(rnn()))
    nodes = drawn(program, tmp_path).values()
    assert [node.name for node in nodes if node.op == "Placeholder"] == ["words"]
    assert sum(node.op not in ("Variable", "Placeholder") for node in nodes) == sum(len(b.ops) for b in program.blocks)
