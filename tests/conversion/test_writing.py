import numpy as np
import pytest
from inference.test_load import X, dense, saved

import headrace
from headrace import fluid
from headrace.conversion.sources import find_source, read
from headrace.conversion.writing import write_fluid
from headrace.errors import ProgramError


def growing():
    ids = fluid.data("ids", [None, 1], "int64")
    return ["ids"], [fluid.layers.embedding(ids, [10**9, 3], is_sparse=True, is_distributed=True)]


@pytest.mark.parametrize(("build", "given"), [(dense, X), (growing, np.array([[7], [10**8]]))])
def test_a_fluid_model_is_written_as_it_was_read(tmp_path, build, given):
    source = saved(tmp_path / "source", build, params_filename="params")
    write_fluid(read(find_source([source])), tmp_path / "copy")
    np.testing.assert_array_equal(headrace.load(tmp_path / "copy")(given), headrace.load(source)(given))


def test_a_variable_with_no_value_writes_nothing(tmp_path):
    trained = read(find_source([saved(tmp_path / "source", dense)]))
    trained.scope.tensors.clear()
    with pytest.raises(ProgramError, match="has no value"):
        write_fluid(trained, tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["source"]
