"""Another spelling of the layers, as in `layers.control_flow.less_than`, and the parts that control flow is made of."""

from headrace.fluid.layers.branches import ConditionalBlock as ConditionalBlock
from headrace.fluid.layers.rank_tables import array_to_lod_tensor as array_to_lod_tensor
from headrace.fluid.layers.rank_tables import lod_rank_table as lod_rank_table
from headrace.fluid.layers.rank_tables import lod_tensor_to_array as lod_tensor_to_array
from headrace.fluid.layers.rank_tables import max_sequence_len as max_sequence_len
from headrace.fluid.layers.rank_tables import merge_lod_tensor as merge_lod_tensor
from headrace.fluid.layers.rank_tables import shrink_memory as shrink_memory
from headrace.fluid.layers.rank_tables import split_lod_tensor as split_lod_tensor
from headrace.fluid.layers.spellings import any_layer

__getattr__ = any_layer
