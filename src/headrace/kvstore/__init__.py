"""MXNet's KVStore, on the parameter server. `import headrace.kvstore as mx` stands in for `import mxnet as mx`."""

import sys

from headrace.kvstore import lr_scheduler, nd, optimizer
from headrace.kvstore.arrays import cpu
from headrace.kvstore.kinds import create
from headrace.kvstore.store import KVStore

kv = kvstore = sys.modules[__name__]
ndarray = nd
