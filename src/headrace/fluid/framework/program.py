"""A Program: what layers build, optimizers extend and executors run."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from headrace.errors import user_line
from headrace.fluid.framework.block import Block
from headrace.fluid.framework.operator import Operator
from headrace.fluid.framework.variable import Parameter, Variable, name_of
from headrace.fluid.framework.views import ProgramView
from headrace.program import pruning, wire
from headrace.program.desc import BlockDesc, ProgramDesc
from headrace.program.roles import OpRole, role_of

Target = Variable | Operator | str

_TRAINING_ONLY = OpRole.Backward | OpRole.Optimize | OpRole.LRSched | OpRole.RPC


class Program:
    """Blocks of variables and operators. The first block is the one that runs.

    Unlike Fluid, its random operators give other numbers for a seed, from the same distributions and just as
    repeatably. They are computed from each element's position, so that any number of threads gives the same.
    """

    _first_seed = 0
    _is_distributed = _is_chief = False

    _mixes_precision = False

    def __init__(self) -> None:
        self._seed = Program._first_seed
        self._op_role: int = OpRole.Forward
        self._op_role_var: list[str] = []
        self._wrap(ProgramDesc())

    def _wrap(self, desc: ProgramDesc) -> None:
        self._desc = desc
        self._steps: dict[Any, Any] = {}
        """What executors have prepared for this version of the program."""
        self.blocks = [Block(self, index) for index in range(len(desc.blocks))]
        self.current_block_idx = 0

    def _edited(self) -> None:
        self._desc.edits += 1

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": {}}

    @staticmethod
    def _construct_from_desc(desc: ProgramDesc | ProgramView) -> Program:
        program = Program()
        program._wrap(desc._program._desc if isinstance(desc, ProgramView) else desc)
        return program

    @staticmethod
    def parse_from_string(binary_str: bytes) -> Program:
        """The program that `desc.serialize_to_string()` wrote. Its parameters are plain persistable variables."""
        return Program._construct_from_desc(wire.parse_program(binary_str, f"the program parsed at {user_line()}"))

    @property
    def desc(self) -> ProgramView:
        return ProgramView(self)

    @desc.setter
    def desc(self, desc: ProgramView) -> None:
        self._wrap(desc._program._desc)

    def _get_desc(self) -> ProgramView:
        return self.desc

    def _version(self) -> int:
        return wire.FORMAT_VERSION

    def _sync_with_cpp(self) -> None:
        """Does nothing: there is no second copy to bring up to date."""

    def global_seed(self, seed: int = 0) -> None:
        """Set the `random_seed` of this program, and of every one that is made from now on."""
        self.random_seed = seed
        Program._first_seed = self._seed

    @property
    def random_seed(self) -> int:
        """The seed of the random operators that are added from now on. With 0, each run of the script differs."""
        return self._seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        try:
            self._seed = operator.index(seed)
        except TypeError:
            raise user_line().error(f"random_seed must be a whole number, got {seed!r}") from None

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def global_block(self) -> Block:
        return self.blocks[0]

    def current_block(self) -> Block:
        return self.blocks[self.current_block_idx]

    def _create_block(self, parent_idx: int | None = None) -> Block:
        """A new block, by default inside the current one, which becomes current until `_rollback`."""
        parent_idx = self.current_block_idx if parent_idx is None else parent_idx
        self.current_block_idx = len(self.blocks)
        self._desc.blocks.append(BlockDesc(self.current_block_idx, parent_idx))
        self.blocks.append(Block(self, self.current_block_idx))
        self._edited()
        return self.current_block()

    def _rollback(self) -> None:
        self.current_block_idx = self.current_block().parent_idx

    def _discard_blocks(self, first: int) -> None:
        del self.blocks[first:], self._desc.blocks[first:]
        self._edited()

    def list_vars(self) -> Iterator[Variable]:
        """The variables of every block."""
        for block in self.blocks:
            yield from list(block.vars.values())

    def all_parameters(self) -> list[Parameter]:
        return [parameter for block in self.blocks for parameter in block.iter_parameters()]

    def clone(self, for_test: bool = False) -> Program:
        """An independent copy. One for testing has no gradients or updates, and its operators have `is_test` set.

        As in Fluid, schedules and `gradients` are left out only once a loss has been differentiated.
        """
        desc = self._desc.copy()
        if for_test:
            if any(role_of(op) == OpRole.Backward | OpRole.Loss for block in desc.blocks for op in block.ops):
                for block in desc.blocks:
                    block.ops = [op for op in block.ops if not role_of(op) & _TRAINING_ONLY]
                pruning.drop_unused_vars(desc)
            pruning.set_test_mode(desc)
        return self._derived(desc)

    def _prune(self, targets: Target | Sequence[Target]) -> Program:
        """A copy with only the operators that `targets` depend on."""
        return self._prune_with_input([], targets)

    def _prune_with_input(self, feeded_var_names: str | Iterable[str], targets: Target | Sequence[Target]) -> Program:
        """A copy with only the operators that compute `targets` from those variables."""
        feeds = [feeded_var_names] if isinstance(feeded_var_names, str) else feeded_var_names
        listed = [targets] if isinstance(targets, Target) else targets
        names = [self.global_block().var(name_of(each)).name for each in listed if not isinstance(each, Operator)]
        positions = [each.idx for each in listed if isinstance(each, Operator)]
        return self._derived(pruning.prune(self._desc, feeds, names, positions))

    def _inference_optimize(self, prune_read_op: bool = True) -> Program:
        """A copy whose operators have `is_test` set, and by default with no readers."""
        desc = self._desc.copy()
        if prune_read_op:
            pruning.drop_readers(desc)
        pruning.set_test_mode(desc)
        return self._derived(desc)

    def _derived(self, desc: ProgramDesc) -> Program:
        """Wraps a changed copy of this program's description, with what only the Python objects know."""
        sources = [self.block(index) for index in pruning.drop_unused_blocks(desc)]
        program = Program._construct_from_desc(desc)
        program._seed, program._mixes_precision = self._seed, self._mixes_precision
        for block, source in zip(program.blocks, sources):
            for name, declared in block._desc.vars.items():
                var = copy.copy(source.vars[name])
                var._attach(block, declared)
                if isinstance(var, Parameter):
                    var.optimize_attr = dict(var.optimize_attr)
        return program

    @contextmanager
    def _role_guard(self, role: int, variables: Iterable[Variable | str] = ()) -> Iterator[None]:
        previous = self._op_role, self._op_role_var
        self._op_role, self._op_role_var = role, [name_of(var) for var in variables]
        try:
            yield
        finally:
            self._op_role, self._op_role_var = previous

    def _optimized_guard(self, param_and_grads: Iterable[Variable | str]) -> AbstractContextManager[None]:
        """Mark the operators made in this block as part of the update of that parameter."""
        return self._role_guard(OpRole.Optimize, param_and_grads)

    def _lr_schedule_guard(self, is_with_opt: bool = False) -> AbstractContextManager[None]:
        """Mark the operators made in this block as a schedule for the learning rate."""
        return self._role_guard(OpRole.LRSched | (OpRole.Optimize if is_with_opt else 0))

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        if with_details:
            return "\n".join(block.to_string(throw_on_error, with_details) for block in self.blocks)
        return wire.as_text(self._desc)

    def __repr__(self) -> str:
        return self.to_string(True)
