"""Tensor computations in single-assignment form, over a few primitives. This is what operators are written in."""

from headrace.graph import random
from headrace.graph.autodiff import alias, is_differentiable, vjp, with_gradient
from headrace.graph.convolution import convolve, convolve_transposed
from headrace.graph.core import BOOL, FLOAT32, FLOAT64, INT32, INT64, LIST, Value, describe
from headrace.graph.elementwise import (
    absolute,
    as_value,
    broadcast_shape,
    cast,
    cos,
    equal,
    erf,
    exp,
    floor,
    floor_divide,
    fmod,
    full,
    iota,
    log,
    maximum,
    minimum,
    power,
    sign,
    sin,
    sqrt,
    stop_gradient,
    tanh,
    where,
    zeros_like,
)
from headrace.graph.facts import fixed, require, shapes_equal, size_at_least, sizes_equal
from headrace.graph.heap import heap_words, keep, recall
from headrace.graph.host import host_call, host_function
from headrace.graph.indexing import (
    check,
    checked_index,
    gather,
    permute_rows,
    replace_rows,
    scatter,
    scatter_rows,
    take_rows,
)
from headrace.graph.loops import while_loop
from headrace.graph.measuring import known_integers, measure
from headrace.graph.ordering import arg_top, cumulative_sum
from headrace.graph.reductions import (
    contract,
    first_true,
    matmul,
    reduce,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_sum,
)
from headrace.graph.routines import routine
from headrace.graph.scans import scan
from headrace.graph.sorting import arg_sort
from headrace.graph.sources import constant
from headrace.graph.views import (
    along_axis,
    axis_of,
    broadcast,
    concat,
    flip,
    move_axis,
    pad,
    reshape,
    resized,
    slice_axis,
    split,
    transpose,
)
from headrace.graph.windows import Window, unfold
