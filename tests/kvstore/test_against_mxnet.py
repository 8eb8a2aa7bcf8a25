"""The scripts in `cases.py` give what they gave on MXNet 1.9.1."""

import pytest
from kvstore.cases import LOCAL
from kvstore.recordings import assert_as_recorded, recorded

import headrace.kvstore as mx


@pytest.mark.filterwarnings("ignore:a row-sparse `out` is left")
@pytest.mark.parametrize("name", LOCAL)
def test_local(name):
    assert_as_recorded(list(LOCAL[name](mx, mx.kv.create("local"))), recorded("local")[name])
