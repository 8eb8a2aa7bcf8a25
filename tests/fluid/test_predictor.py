"""The predictor of `fluid.core`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fluid.programs import RECORDED, fresh, values_for

from headrace import fluid
from headrace.errors import ProgramError
from headrace.fluid.core import AnalysisConfig, PaddleBuf, PaddleDType, PaddleTensor, create_paddle_predictor

TABLE = np.arange(10, dtype="float32").reshape(5, 2)
IDS, WEIGHTS, LOD = np.array([[4], [0], [2]]), np.full((3, 2), 2, "float32"), [[0, 1, 1, 3]]
EXPECTED = 2 * TABLE[IDS.ravel()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    with fresh(fluid):
        ids, weights = fluid.data("ids", [None, 1], "int64", lod_level=1), fluid.data("weights", [None, 2])
        table = fluid.ParamAttr("table", fluid.initializer.NumpyArrayInitializer(TABLE))
        rows = fluid.layers.embedding(ids, [5, 2], param_attr=table) * weights
        executor = fluid.Executor()
        executor.run(fluid.default_startup_program())
        fluid.io.save_inference_model(folder, ["ids", "weights"], [rows], executor)
    return folder


@pytest.fixture(scope="module")
def predictor(folder):
    return create_paddle_predictor(AnalysisConfig(folder))


def inputs(ids=IDS, lod=LOD):
    return [PaddleTensor(ids, "ids", lod), PaddleTensor(WEIGHTS, "weights")]


@pytest.mark.parametrize("paths", [["split"], ["combined/model", "combined/params"]])
def test_it_predicts_what_the_original_did(paths):
    predictor = create_paddle_predictor(AnalysisConfig(*(str(RECORDED / "saved" / path) for path in paths)))
    assert predictor.get_input_tensor_shape() == {"image": [-1, 1, 6, 6]}
    [output] = predictor.run([PaddleTensor(values_for(fluid.data("image", [None, 1, 6, 6])))])
    np.testing.assert_allclose(output.as_ndarray(), np.load(RECORDED / "saved" / "prediction.npy"), rtol=1e-5)
    assert not fluid.global_scope().tensors


def test_an_output_is_described_and_can_be_fed(predictor):
    [output] = predictor.run(inputs())
    assert [output.name] == predictor.get_output_names()
    assert (output.shape, output.dtype, output.lod) == ([3, 2], PaddleDType.FLOAT32, LOD)
    [again] = predictor.run([inputs()[0], output])
    assert output.data.float_data() == EXPECTED.ravel().tolist()
    np.testing.assert_array_equal(again.as_ndarray(), EXPECTED**2 / 2)


def test_a_tensor_can_be_filled_in_field_by_field(predictor):
    ids, weights = PaddleTensor(), PaddleTensor()
    ids.shape, ids.data, ids.dtype, ids.lod = [3, 1], PaddleBuf(IDS.ravel()), PaddleDType.INT64, LOD
    weights.data, weights.shape = PaddleBuf([2] * 6), [3, 2]
    np.testing.assert_array_equal(predictor.run([ids, weights])[0].as_ndarray(), EXPECTED)


def test_a_tensor_copies_any_array():
    source = np.arange(6).reshape(2, 3)
    tensor = PaddleTensor(source.T)
    source[:] = 0
    assert (tensor.shape, tensor.data.int64_data(), tensor.data.length()) == ([3, 2], [0, 3, 1, 4, 2, 5], 48)
    assert PaddleTensor(np.array([0.5])).data.float_data() == [0.5]


def test_names_count_only_if_the_config_says_so(folder, predictor):
    with pytest.raises(ProgramError, match="ids: float32"):
        predictor.run(inputs()[::-1])
    config = AnalysisConfig(folder)
    config.switch_specify_input_names()
    by_name = create_paddle_predictor(AnalysisConfig(config))
    np.testing.assert_array_equal(by_name.run(inputs()[::-1])[0].as_ndarray(), EXPECTED)
    with pytest.raises(ProgramError, match=r"has the inputs \['ids', 'weights'\], but got \['ids'\]"):
        by_name.run(inputs()[:1] * 2)


def test_clones_run_side_by_side(predictor):
    def predict(factor):
        clone = predictor.clone()
        ids, weights = map(clone.get_input_tensor, clone.get_input_names())
        output = clone.get_output_tensor(*clone.get_output_names())
        ids.set_lod(LOD)
        ids.copy_from_cpu(IDS)
        weights.copy_from_cpu(WEIGHTS * factor)
        assert clone.zero_copy_run() and output.lod() == LOD and clone.scope() is predictor.scope()
        return output.copy_to_cpu()

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(predict, range(8))), [EXPECTED * factor for factor in range(8)])


def test_bad_input_is_named(predictor):
    misshapen = inputs()
    misshapen[0].shape = [4, 1]
    for tensors, text in [
        (inputs()[:1], "but got 1 tensors"),
        (misshapen, r"ids has the shape \[4, 1\], but its data are 3 elements"),
        (inputs(lod=[[0, 9]]), "the offsets of ids"),
        (inputs(IDS + 1), "the id 5"),
    ]:
        with pytest.raises(ProgramError, match=text):
            predictor.run(tensors)
    with pytest.raises(ProgramError, match="ids has no value"):
        predictor.zero_copy_run()
    with pytest.raises(ProgramError, match="has no input words"):
        predictor.get_input_tensor("words")


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(ProgramError, match="__model__: cannot load the program"):
        create_paddle_predictor(AnalysisConfig(tmp_path))
    with pytest.raises(ProgramError, match="names no model"):
        create_paddle_predictor(AnalysisConfig())


def test_the_list_of_passes_is_kept_and_changes_nothing(folder):
    config = AnalysisConfig(folder)
    config.pass_builder().set_passes(["a", "b"])
    config.pass_builder().insert_pass(1, "c")
    copy = AnalysisConfig(config)
    copy.delete_pass("a")
    assert (config.pass_builder().all_passes(), copy.pass_builder().all_passes()) == (["a", "c", "b"], ["c", "b"])
    np.testing.assert_array_equal(create_paddle_predictor(copy).run(inputs())[0].as_ndarray(), EXPECTED)


@pytest.mark.parametrize(("types", "quantized"), [(None, 2), ({"fc"}, 1)])
def test_it_quantizes_and_saves_the_result(tmp_path, types, quantized):
    config, image = AnalysisConfig(RECORDED / "saved" / "split"), values_for(fluid.data("image", [None, 1, 6, 6]))
    config.enable_quantizer()
    with pytest.raises(ProgramError, match="the quantizer needs data"):
        create_paddle_predictor(config)
    config.quantizer_config().set_quant_data([PaddleTensor(image)])
    if types:
        config.quantizer_config().set_enabled_op_types(types)
    predictor = create_paddle_predictor(config)
    found = predictor.run([PaddleTensor(image)])[0].as_ndarray()
    np.testing.assert_allclose(found, np.load(RECORDED / "saved" / "prediction.npy"), atol=0.02)
    assert predictor.get_serialized_program().count(b"fake_quantize_moving_average_abs_max") == quantized

    predictor.SaveOptimModel(tmp_path)
    again = create_paddle_predictor(AnalysisConfig(tmp_path / "model", tmp_path / "params"))
    np.testing.assert_array_equal(again.run([PaddleTensor(image)])[0].as_ndarray(), found)
