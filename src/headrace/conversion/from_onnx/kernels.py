"""What Fluid 1.8.5 has kernels for on a CPU. An operator that is not listed here takes only floats."""

_NUMBERS = """
    abs arg_max arg_min argsort cumsum elementwise_add elementwise_div elementwise_max elementwise_min elementwise_mod
    elementwise_mul elementwise_pow elementwise_sub equal greater_equal greater_than less_equal less_than range
    reduce_max reduce_min reduce_prod reduce_sum square unique_with_counts
"""

_MOVING = """
    concat expand flatten2 gather gather_nd index_select reshape2 reverse shape slice split squeeze2 strided_slice
    transpose2 unsqueeze2 where
"""

_ANYTHING = """
    assign assign_value cast conditional_block feed fetch fill_constant logical_and logical_not logical_or reduce_all
    reduce_any tensor_array_to_tensor where_index while write_to_array
"""

ONLY_MOVE = frozenset(_MOVING.split())
"""These compute nothing, so booleans and bytes can go through them as int32."""

TAKE_ANYTHING = frozenset(_ANYTHING.split())
TAKE_INTEGERS = frozenset(_NUMBERS.split()) | ONLY_MOVE | TAKE_ANYTHING

SIZE_SLOTS = frozenset(
    {"Shape", "ShapeTensor", "StartsTensor", "EndsTensor", "StridesTensor", "OutSize"}
    | {"SectionsTensorList", "expand_times_tensor"}
)
"""These are read as int32."""

INDEX_SLOTS = SIZE_SLOTS | {"Ids", "Index", "Condition"}
"""These have no say in the choice of a kernel."""
