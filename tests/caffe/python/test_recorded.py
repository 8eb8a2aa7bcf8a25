import numpy as np
import pytest
from caffe.python.recording import RECORDED, USES

from headrace import caffe


@pytest.mark.parametrize("use", USES)
def test_results_are_the_originals(use, tmp_path):
    prefix = f"{use.__name__}: "
    with np.load(RECORDED) as recorded:
        expected = {name.removeprefix(prefix): recorded[name] for name in recorded if name.startswith(prefix)}
    results = use(caffe, tmp_path)
    assert results.keys() == expected.keys()
    for name, values in results.items():
        assert values.shape == expected[name].shape, name
        assert values.dtype == (np.float32 if name == "context" else expected[name].dtype), name
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=2e-5, err_msg=name)
