import logging
import os

import pytest
from caffe.recording import prototxt

from headrace import caffe
from headrace.execution import interpreting


@pytest.fixture
def interpreted():
    with interpreting():
        yield


@pytest.fixture
def compiled_if_thorough(request):
    if not os.environ.get("HEADRACE_TEST_ALL"):
        request.getfixturevalue("interpreted")


@pytest.fixture
def net_of(tmp_path):
    """From a prototxt, or from a paragraph like those of nets.txt."""

    def make(text, phase=caffe.TRAIN, **options):
        path = tmp_path / "net.prototxt"
        path.write_text(prototxt(text) if "->" in text else text, encoding="utf-8")
        return caffe.Net(path, phase, **options)

    return make


@pytest.fixture
def logged(caplog):
    """The messages so far, through a handler of the user's."""
    logger = logging.getLogger("caffe")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, "caffe"):
        yield lambda: [record.getMessage() for record in dict.fromkeys(caplog.records)]
    logger.removeHandler(caplog.handler)


@pytest.fixture
def real_caffe():
    return os.environ.get("CAFFE_PYTHON") or pytest.skip("needs CAFFE_PYTHON")
