"""A recurrence, written by the user, over the first axis of padded tensors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import Block, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.arrays import temporary_like
from headrace.fluid.layers.blocks import (
    append_block_op,
    around,
    check_variable,
    declare_like,
    nested_block,
    one_or_list,
    opened,
)
from headrace.program.nesting import outer_reads

__all__ = ["StaticRNN"]


class StaticRNN:
    """Runs a block once for each time step. A step's input or output has the same name as the whole one outside."""

    def __init__(self, name: str | None = None) -> None:
        self.helper = LayerHelper("static_rnn", name=name)
        self.seq_len: int | None = None
        self._body: Block | None = None
        self._is_complete = False
        self._inputs: dict[str, Variable] = {}
        self._outputs: list[Variable] = []
        self._initial: dict[str, Variable] = {}
        self._updated: dict[str, Variable] = {}
        """This and the one above are by the memory's name."""

    @contextmanager
    def step(self) -> Iterator[None]:
        """The layers called in this `with` statement are one time step."""
        self._inputs, self._outputs, self._initial, self._updated = {}, [], {}, {}
        try:
            with nested_block() as self._body:
                yield
                self._complete(self._body)
        finally:
            self._body = None

    def step_input(self, x: Variable) -> Variable:
        """The step's slice of `x`, whose first axis is time."""
        self._opened("step_input", x)
        if not x.shape:
            raise user_line().error(f"StaticRNN.step_input: the shape of {x.name} is not declared")
        if self.seq_len in (None, -1):
            self.seq_len = x.shape[0]
        if x.shape[0] not in (-1, self.seq_len):
            raise user_line().error(f"StaticRNN: {x.name} has {x.shape[0]} steps, but an earlier input {self.seq_len}")
        self._inputs[x.name] = x
        return declare_like(x, x.name, shape=x.shape[1:], lod_level=0)

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """A state from the previous step. It starts as `init`, or as `init_value` in a `shape` whose batch size is
        that of `batch_ref` outside the loop."""
        if init is None:
            if shape is None or batch_ref is None:
                raise user_line().error("StaticRNN.memory needs init, or both shape and batch_ref")
            with around(self._opened("memory", batch_ref)) as parent:
                name = unique_name.generate(f"{self.helper.name}@memory_boot")
                init = parent.create_var(name=name, shape=shape, dtype=batch_ref.dtype)
                attrs = {"shape": shape, "dtype": init.dtype, "value": init_value}
                axes = {"input_dim_idx": ref_batch_dim_idx, "output_dim_idx": init_batch_dim_idx}
                parent.append_op("fill_constant_batch_size_like", {"Input": batch_ref}, {"Out": init}, attrs | axes)
        self._opened("memory", init)
        previous = declare_like(init, unique_name.generate(f"{self.helper.name}@mem"), lod_level=0)
        self._initial[previous.name] = init
        return previous

    def update_memory(self, mem: Variable, var: Variable) -> None:
        """Have the next step find `var` in `mem`."""
        self._opened("update_memory", mem, var)
        if mem.name not in self._initial:
            raise user_line().error(f"StaticRNN.update_memory: {mem.name} is not one of its memories")
        self._updated[mem.name] = var

    def step_output(self, o: Variable) -> None:
        """Add a result: `o` from every step, stacked."""
        body = self._opened("step_output", o)
        copy = self._copy(o)
        with around(body):
            steps = -1 if self.seq_len is None else self.seq_len
            self._outputs.append(declare_like(copy, copy.name, shape=(steps, *copy.shape), lod_level=0))

    def output(self, *outputs: Variable) -> None:
        """`step_output` for each."""
        for each in outputs:
            self.step_output(each)

    def __call__(self) -> Variable | list[Variable]:
        """The result, or a list if there are several."""
        if not self._is_complete or not self._outputs:
            raise user_line().error("a StaticRNN has results only after a `with rnn.step()` that calls step_output")
        return one_or_list(self._outputs)

    def _opened(self, method: str, *arguments: Variable) -> Block:
        for each in arguments:
            check_variable(each, f"what StaticRNN.{method} is given")
        return opened(self._body, f"StaticRNN.{method}", "rnn.step()")

    def _copy(self, var: Variable) -> Variable:
        copy = temporary_like(self.helper, var)
        return self.helper.emit("rnn_memory_helper", {"X": var}, into={"Out": copy}, dtype=var.dtype)

    def _complete(self, body: Block) -> None:
        if not self._inputs:
            raise user_line().error("a StaticRNN needs a step_input, which gives the number of steps")
        if idle := [name for name in self._initial if name not in self._updated]:
            raise user_line().error(f"StaticRNN: update_memory was never called for {', '.join(idle)}")
        states = [self._copy(self._updated[name]).name for name in self._initial]
        inputs = {
            "inputs": list(self._inputs),
            "initial_states": list(self._initial.values()),
            "parameters": outer_reads(body._desc),
        }
        attrs = {"has_states": bool(states), "ex_states": list(self._initial), "states": states}
        append_block_op("recurrent", body, inputs, {"outputs": self._outputs}, "step_scopes", **attrs)
        self._is_complete = True
