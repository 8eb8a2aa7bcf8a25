"""Sending each row of a batch through one of two blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import Block, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.blocks import around, check_variable, declare_like, opened
from headrace.fluid.layers.branches import ConditionalBlock
from headrace.fluid.layers.rank_tables import any_rows, merge_lod_tensor
from headrace.fluid.layers.tensor import assign

__all__ = ["IfElse"]

_GUARD = "true_block()` or `with false_block()"


class IfElse:
    """`cond` has a bool for each row. Each block gets its share of the rows, and calling the object merges them."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        check_variable(cond, "IfElse: cond")
        self.helper = LayerHelper("ifelse", name=name)
        self.cond = cond
        self._body: Block | None = None
        self._side = True
        self._shares: dict[str, dict[bool, Variable]] = {}
        self._outputs: dict[bool, list[Variable]] = {True: [], False: []}

    def true_block(self) -> AbstractContextManager[None]:
        """The block for the rows where `cond` is true."""
        return self._block(True)

    def false_block(self) -> AbstractContextManager[None]:
        """The block for the rows where `cond` is false."""
        return self._block(False)

    @contextmanager
    def _block(self, side: bool) -> Iterator[None]:
        if self._body is not None:
            raise user_line().error("the two blocks of an IfElse cannot be inside one another")
        try:
            with ConditionalBlock([self.cond]).block() as self._body:
                self._side = side
                yield
                if not self._outputs[side]:
                    raise user_line().error("each block of an IfElse must call output")
        except BaseException:
            self._outputs[side] = []
            raise
        finally:
            self._body = None

    def input(self, x: Variable) -> Variable:
        """This block's rows of `x`."""
        body = opened(self._body, "IfElse.input", _GUARD)
        check_variable(x, "IfElse.input: x")
        if x.name not in self._shares:
            with around(body) as parent:
                key = f"ifelse_input{self.helper.name}"
                chosen, others = (declare_like(x, unique_name.generate(key), shape=any_rows(x)) for _ in range(2))
                outputs = {"OutTrue": chosen, "OutFalse": others}
                parent.append_op("split_lod_tensor", {"X": x, "Mask": self.cond}, outputs, {"level": 0})
            self._shares[x.name] = {True: chosen, False: others}
        return self._shares[x.name][self._side]

    def output(self, *outs: Variable) -> None:
        """Add to this block's results."""
        body = opened(self._body, "IfElse.output", _GUARD)
        for out in outs:
            check_variable(out, "IfElse.output: each output")
            with around(body):
                copy = declare_like(out, unique_name.generate(f"{self.helper.name}_output"))
            self._outputs[self._side].append(assign(out, copy))

    def __call__(self) -> list[Variable]:
        """The results, with the rows back in their order. With only one block, that block's results."""
        chosen, others = self._outputs[True], self._outputs[False]
        if self._body is not None or not (chosen or others):
            raise user_line().error("the results of an IfElse exist only after its blocks")
        if not (chosen and others):
            return chosen or others
        if len(chosen) != len(others):
            raise user_line().error(f"IfElse: the true block has {len(chosen)} outputs, the false one {len(others)}")
        return [merge_lod_tensor(*pair, self.cond, self.cond) for pair in zip(chosen, others)]
