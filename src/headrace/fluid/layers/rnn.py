"""Running a cell over padded sequences, and a decoder until it finishes."""

from contextlib import suppress
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Variable, convert_dtype
from headrace.fluid.layers.arguments import without_gradient
from headrace.fluid.layers.arithmetic import elementwise_mul
from headrace.fluid.layers.arrays import array_write, create_array, tensor_array_to_tensor
from headrace.fluid.layers.blocks import around
from headrace.fluid.layers.cells import RNNCell
from headrace.fluid.layers.decoders import Decoder
from headrace.fluid.layers.logic import less_equal, logical_and, logical_not, logical_or
from headrace.fluid.layers.loops import while_loop
from headrace.fluid.layers.reductions import reduce_all
from headrace.fluid.layers.sequences import sequence_mask
from headrace.fluid.layers.shapes import reverse, shape, transpose
from headrace.fluid.layers.spellings import any_layer
from headrace.fluid.layers.static_rnn import StaticRNN
from headrace.fluid.layers.tensor import assign, cast, fill_constant, zeros_like
from headrace.fluid.layers.utils import assert_same_structure, flatten, map_structure, pack_sequence_as

__all__ = ["dynamic_decode", "rnn"]
__getattr__ = any_layer


def swap_batch_and_time(x: Variable) -> Variable:
    return transpose(x, [1, 0, *range(2, len(x.shape))])


def chosen(mask: Variable, if_true: Variable, if_false: Variable) -> Variable:
    """`mask` spans the first axes of the other two."""
    if convert_dtype(if_true.dtype) == "bool":
        return cast(chosen(mask, cast(if_true, "int64"), cast(if_false, "int64")), "bool")
    share = without_gradient(cast(mask, if_true.dtype))
    blend: Variable = elementwise_mul(if_true, share, axis=0) + elementwise_mul(if_false, 1 - share, axis=0)
    return blend


def _require_alike(layer: str, states: Any, following: Any) -> None:
    try:
        assert_same_structure(states, following, check_types=False)
    except ValueError as error:
        raise user_line().error(f"{layer}: a step must return the like of what it is given, but {error}") from None


def rnn(
    cell: RNNCell,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """The outputs of `cell` at every step, and its last states. Past its length, a sequence keeps its states."""

    def in_order(x: Variable) -> Variable:
        return reverse(x, 0) if is_reverse else x

    def in_layout(x: Variable) -> Variable:
        return x if time_major else swap_batch_and_time(x)

    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    inputs, mask = map_structure(lambda x: in_order(in_layout(x)), inputs), None
    if sequence_length is not None:
        mask = in_order(swap_batch_and_time(sequence_mask(sequence_length, shape(flatten(inputs)[0])[0])))

    loop = StaticRNN()
    with loop.step():
        states = map_structure(loop.memory, initial_states)
        given = map_structure(loop.step_input, inputs), map_structure(lambda x: x, states)  # a cell may edit its lists
        outputs, following = cell(*given, **kwargs)
        _require_alike("rnn", states, following)
        if mask is not None:
            is_running = loop.step_input(mask)
            following = map_structure(lambda new, old: chosen(is_running, new, old), following, states)
        map_structure(loop.update_memory, states, following)
        loop.output(*flatten([outputs, following]))
    outputs, histories = pack_sequence_as([outputs, following], flatten(loop()))
    return map_structure(lambda x: in_layout(in_order(x)), outputs), map_structure(lambda x: x[-1], histories)


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Step `decoder` until all have finished, or `max_step_num + 1` times. Returns its outputs and last states.

    With `impute_finished`, a sequence that has finished keeps its states.
    """
    arrays: list[Any] = []

    def going(time: Variable, inputs: Any, states: Any, finished: Variable, lengths: Variable) -> Variable:
        unfinished = logical_not(reduce_all(finished))
        if max_step_num is None:
            return unfinished
        return logical_and(unfinished, less_equal(time, fill_constant([1], "int64", max_step_num)))

    def record(time: Variable, output: Variable) -> Variable:
        with around(time.block.program.current_block()):
            array = create_array(output.dtype)
        return array_write(output, time, array)

    def step(time: Variable, inputs: Any, states: Any, finished: Variable, lengths: Variable) -> list[Any]:
        outputs, following, next_inputs, ended = decoder.step(
            time, inputs, map_structure(lambda x: x, states), **kwargs
        )
        _require_alike("dynamic_decode", [inputs, states], [next_inputs, following])
        if impute_finished:
            following = map_structure(lambda new, old: chosen(finished, old, new), following, states)
        arrays.append(map_structure(lambda output: record(time, output), outputs))
        lengths = lengths + cast(logical_not(finished), "int64")
        return [time + 1, next_inputs, following, logical_or(ended, finished), lengths]

    inputs, states, finished = map_structure(assign, decoder.initialize(inits))  # copies, which the loop overwrites
    first = [fill_constant([1], "int64", 0), inputs, states, finished, cast(zeros_like(finished), "int64")]
    _, _, states, _, lengths = while_loop(going, step, first, is_test)
    outputs = map_structure(lambda array: tensor_array_to_tensor(array, axis=0, use_stack=True)[0], arrays[0])
    with suppress(NotImplementedError):
        outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_structure(swap_batch_and_time, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
