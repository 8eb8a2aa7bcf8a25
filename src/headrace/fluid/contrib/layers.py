"""The layers of `fluid.contrib`."""

from headrace.fluid.contrib.click_through import ctr_metric_bundle, rank_attention
from headrace.fluid.contrib.columns import partial_concat, partial_sum
from headrace.fluid.contrib.fused import fused_elemwise_activation, fused_embedding_seq_pool
from headrace.fluid.contrib.matching import match_matrix_tensor, sequence_topk_avg_pooling, tree_conv, var_conv_2d
from headrace.fluid.contrib.retrieval import shuffle_batch, tdm_child, tdm_sampler
from headrace.fluid.contrib.stacked_cells import basic_gru, basic_lstm
from headrace.fluid.layers.cells import BasicGRUUnit, BasicLSTMUnit
from headrace.fluid.layers.suppression import multiclass_nms2
from headrace.fluid.missing import missing_names
from headrace.fluid.submodules import stand_for_submodules

__all__ = [
    "BasicGRUUnit",
    "BasicLSTMUnit",
    "basic_gru",
    "basic_lstm",
    "ctr_metric_bundle",
    "fused_elemwise_activation",
    "fused_embedding_seq_pool",
    "match_matrix_tensor",
    "multiclass_nms2",
    "partial_concat",
    "partial_sum",
    "rank_attention",
    "sequence_topk_avg_pooling",
    "shuffle_batch",
    "tdm_child",
    "tdm_sampler",
    "tree_conv",
    "var_conv_2d",
]
__getattr__ = missing_names("paddle.fluid.contrib.layers")
stand_for_submodules(__name__, "metric_op", "nn", "rnn_impl")
