from headrace import fluid


def small_program():
    loss = fluid.layers.mean(fluid.layers.fc(fluid.data('a "b"', [2, 3]), 1, bias_attr=False))
    fluid.backward.append_backward(loss)
    return fluid.default_main_program()


def test_a_listing_leaves_out_gradients_unless_asked():
    program = small_program()
    assert fluid.debugger.pprint_program_codes(program).splitlines()[1:] == [
        'fc_0.tmp_0 = mul(a "b", fc_0.w_0)',
        "mean_0.tmp_0 = mean(fc_0.tmp_0)",
    ]
    assert "mul_grad(" in fluid.debugger.pprint_block_codes(program.global_block(), show_backward=True)


def test_a_drawing_keeps_names_as_text(tmp_path):
    fluid.debugger.draw_block_graphviz(small_program().global_block(), ["a "], tmp_path / "block.dot")
    lines = (tmp_path / "block.dot").read_text().splitlines()
    assert [line for line in lines if "red" in line] == [r'v0 [label="a \"b\"" shape=box color=red]']
    assert "v0 -> op0" in lines
