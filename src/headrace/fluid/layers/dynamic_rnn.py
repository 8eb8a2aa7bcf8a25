"""A recurrence, written by the user, over sequences of different lengths."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework import Block, DTypeSpec, Variable, convert_np_dtype_to_dtype_, default_main_program
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arithmetic import increment
from headrace.fluid.layers.arrays import ARRAY, array_read, array_write, temporary_like
from headrace.fluid.layers.blocks import around, check_variable, declare_like, one_or_list, opened
from headrace.fluid.layers.logic import less_than
from headrace.fluid.layers.loops import While
from headrace.fluid.layers.rank_tables import TABLE, array_to_lod_tensor, declare_steps, shrink_memory
from headrace.fluid.layers.tensor import fill_constant
from headrace.fluid.unique_name import generate
from headrace.program.desc import VarType

__all__ = ["DynamicRNN"]


@dataclass
class _Loop:
    """The loop that is being built. All its variables belong to the block around the body."""

    body: Block
    step: Variable
    going: Variable
    table: Variable | None = None
    longest: Variable | None = None
    zero: Variable | None = None
    inputs: list[Variable] = field(default_factory=list)
    outputs: list[Variable] = field(default_factory=list)
    memories: dict[str, Variable] = field(default_factory=dict)
    """By the name that the body knows it by, the array of a memory's values."""
    updates: list[tuple[Variable, Variable]] = field(default_factory=list)

    def prepare(self, op_type: str, inputs: dict[str, Variable], out: Variable, **attrs: Any) -> Variable:
        """Compute `out` before the loop."""
        out.block.append_op(op_type, inputs, {"Out": out}, attrs)
        return out

    def ranked(self, method: str) -> Variable:
        if self.table is None:
            raise user_line().error(f"DynamicRNN.{method} must follow a call of step_input")
        return self.table

    def reordered(self, x: Variable, key: str, method: str) -> Variable:
        inputs = {"X": x, "RankTable": self.ranked(method)}
        with around(self.body):
            return self.prepare("reorder_lod_tensor_by_rank", inputs, declare_like(x, generate(key)))


class DynamicRNN:
    """Runs a block once for each time step, on a row of each sequence that has not ended, longest sequence first."""

    def __init__(self, name: str | None = None) -> None:
        self.helper = LayerHelper("dynamic_rnn", name=name)
        self._loop: _Loop | None = None
        self._results: list[Variable] = []

    @contextmanager
    def block(self) -> Iterator[None]:
        """The layers called in this `with` statement are one time step."""
        if self._loop is not None or self._results:
            raise user_line().error("a DynamicRNN has only one block")
        step = fill_constant([1], "int64", 0, force_cpu=True)
        step.stop_gradient = False
        going = temporary_like(self.helper, step, dtype="bool", stop_gradient=True)
        try:
            with While(going).block():
                loop = self._loop = _Loop(default_main_program().current_block(), step, going)
                yield
                if loop.table is None or loop.longest is None:
                    raise user_line().error("a DynamicRNN needs a step_input, which gives the sequences' lengths")
                increment(step)
                for value, array in loop.updates:
                    array_write(value, step, array)
                less_than(step, loop.longest, cond=going)
        finally:
            self._loop = None
        self._results = [array_to_lod_tensor(array, loop.table) for array in loop.outputs]

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """The step's item of each sequence of `x`. The sequences at that level of the first input are the batch."""
        loop = self._opened("step_input", x)
        with around(loop.body) as parent:
            if loop.table is None:
                table = parent.create_var(name=generate("lod_rank_table"), type=TABLE, stop_gradient=True)
                loop.table = loop.prepare("lod_rank_table", {"X": x}, table, level=level)
                longest = declare_like(loop.step, generate("dynamic_rnn_max_seq_len"))
                loop.longest = loop.prepare("max_sequence_len", {"RankTable": table}, longest)
                loop.prepare("less_than", {"X": loop.step, "Y": longest}, loop.going)
            steps = declare_steps(x, generate("dynamic_rnn_input_array"))
            loop.inputs.append(loop.prepare("lod_tensor_to_array", {"X": x, "RankTable": loop.table}, steps))
        return array_read(steps, loop.step)

    def static_input(self, x: Variable) -> Variable:
        """The whole sequence, or the row, that `x` has for each sequence that has not ended."""
        loop = self._opened("static_input", x)
        reordered = loop.reordered(x, "dynamic_rnn_static_input_reordered", "static_input")
        return shrink_memory(reordered, loop.step, loop.ranked("static_input"))

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DTypeSpec = "float32",
    ) -> Variable:
        """A state from the previous step. It starts as `init`, or as `value` in rows of that shape and dtype.

        Pass `need_reorder` unless the rows of `init` are already in order of falling length, or all alike.
        """
        loop = self._opened("memory", *([] if init is None else [init]))
        table = loop.ranked("memory")
        with around(loop.body) as parent:
            if loop.zero is None:
                zero = declare_like(loop.step, generate("zero_idx"))
                loop.zero = loop.prepare("fill_constant", {}, zero, shape=[1], dtype=zero.dtype, value=0)
            if init is None:
                if shape is None:
                    raise user_line().error("DynamicRNN.memory needs init or shape")
                first = declare_like(loop.inputs[0], generate("in0"), type=VarType.LOD_TENSOR)
                loop.prepare("read_from_array", {"X": loop.inputs[0], "I": loop.zero}, first)
                init = parent.create_var(name=generate("mem_init"))
                filling = {"shape": [-1, *shape], "dtype": convert_np_dtype_to_dtype_(dtype), "value": value}
                loop.prepare("fill_constant_batch_size_like", {"Input": first}, init, **filling)
            elif need_reorder:
                init = loop.reordered(init, "dynamic_rnn_mem_init_reordered", "memory")
            array = declare_like(init, generate("dynamic_rnn_mem_array"), type=ARRAY)
            loop.prepare("write_to_array", {"X": init, "I": loop.zero}, array)
        previous = shrink_memory(array_read(array, loop.step), loop.step, table)
        loop.memories[previous.name] = array
        return previous

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        """Have the next step find `new_mem` in `ex_mem`."""
        loop = self._opened("update_memory", ex_mem, new_mem)
        if ex_mem.name not in loop.memories:
            raise user_line().error(f"DynamicRNN.update_memory: {ex_mem.name} is not one of its memories")
        loop.updates.append((new_mem, loop.memories[ex_mem.name]))

    def output(self, *outputs: Variable) -> None:
        """Add results: each of these from every step, as sequences in the input's order."""
        loop = self._opened("output", *outputs)
        for each in outputs:
            with around(loop.body):
                array = declare_like(each, generate(f"{self.helper.name}_output_array_{each.name}"), type=ARRAY)
            loop.outputs.append(array_write(each, loop.step, array))

    def __call__(self) -> Variable | list[Variable]:
        """The result, or a list if there are several."""
        if not self._results:
            raise user_line().error("a DynamicRNN has results only after a `with rnn.block()` that calls output")
        return one_or_list(self._results)

    def _opened(self, method: str, *arguments: Variable) -> _Loop:
        for each in arguments:
            check_variable(each, f"what DynamicRNN.{method} is given")
        return opened(self._loop, f"DynamicRNN.{method}", "rnn.block()")
