import pytest
from serving.models import saved, scaling, server, words

from headrace import fluid


def several_types():
    types = {"flag": "bool", "byte": "uint8", "count": "int32", "wide": "float64"}
    return [fluid.layers.cast(fluid.data(name, [None], dtype), "float64") for name, dtype in types.items()]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("private folder")
    saved(root / "double/3", scaling())
    saved(root / "words/1", words)
    saved(root / "段落/1", lambda: words(2))
    saved(root / "types/1", several_types)
    return root


@pytest.fixture(scope="module")
def client(models):
    with server(models, grpc_port=0, max_request_bytes=1 << 20) as client:
        yield client
