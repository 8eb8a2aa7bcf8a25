import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from caffe.python.recording import DEPLOY, noise, picture, trained

from headrace import caffe
from headrace.errors import ProgramError


def test_selective_search_gives_the_windows(tmp_path, monkeypatch):
    proposer = SimpleNamespace(get_windows=lambda paths, cmd: [np.array([[1.0, 2, 9, 10]]), np.empty((0, 4))])
    monkeypatch.setitem(sys.modules, "selective_search_ijcv_with_python", proposer)
    files, path = trained(caffe, tmp_path), picture(tmp_path, "RGB")
    [found] = caffe.Detector(*files).detect_selective_search([path, path])
    [expected] = caffe.Classifier(*files).predict([caffe.io.load_image(path)[1:9, 2:10]], oversample=False)
    assert found["filename"] == path
    np.testing.assert_array_equal(found["prediction"], expected)


def test_bad_arguments(tmp_path):
    prototxt, weights = trained(caffe, tmp_path)
    with pytest.raises(ProgramError, match=r"needs \[image\]"):
        caffe.Classifier(prototxt, weights).predict(noise(8, 8, 3))
    with pytest.raises(ProgramError, match="holds nothing"):
        caffe.Detector(prototxt, weights).crop(noise(8, 8, 3), [9, 0, 12, 4])
    with pytest.raises(ProgramError, match="context_pad of 4"):
        caffe.Detector(prototxt, weights, context_pad=4)
    Path(prototxt).write_text(DEPLOY.replace("dim: 8 dim: 8", "dim: 64"))
    with pytest.raises(ProgramError, match="Classifier needs a net with an input of 4 axes"):
        caffe.Classifier(prototxt, weights)
