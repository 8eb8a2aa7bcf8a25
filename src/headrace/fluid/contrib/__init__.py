"""The parts of `fluid.contrib` that headrace has."""

from headrace.fluid.contrib import (
    decoder,
    extend_optimizer,
    inferencer,
    layers,
    mixed_precision,
    quantize,
    reader,
    slim,
    trainer,
    utils,
)
from headrace.fluid.contrib.columns import partial_concat, partial_sum
from headrace.fluid.contrib.decoder import *  # noqa: F403
from headrace.fluid.contrib.extend_optimizer import extend_with_decoupled_weight_decay
from headrace.fluid.contrib.inferencer import Inferencer
from headrace.fluid.contrib.layers import *  # noqa: F403
from headrace.fluid.contrib.memory_usage_calc import memory_usage
from headrace.fluid.contrib.mixed_precision import AutoMixedPrecisionLists, decorate
from headrace.fluid.contrib.quantize import QuantizeTranspiler
from headrace.fluid.contrib.reader import distributed_batch_reader
from headrace.fluid.contrib.trainer import *  # noqa: F403
from headrace.fluid.contrib.utils import HDFSClient, multi_download, multi_upload
from headrace.fluid.missing import missing_names

__getattr__ = missing_names("paddle.fluid.contrib")
