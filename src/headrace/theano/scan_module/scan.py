"""`scan`, and the loops that are special cases of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace.arguments import as_list_or_empty
from headrace.theano.compile.replacing import default_updates
from headrace.theano.compile.sharedvalue import SharedVariable
from headrace.theano.gof.graph import Apply, Variable, ancestors
from headrace.theano.gof.op import get_test_value, has_test_value
from headrace.theano.lowering.subgraphs import Subgraph, frontier
from headrace.theano.problems import MissingInputError, problem
from headrace.theano.scan_module.scan_op import Scan
from headrace.theano.scan_module.scan_utils import Tapped, recurrence_from, sequence_from, sorted_out
from headrace.theano.settings import is_watching
from headrace.theano.tensor.elemwise import cast, minimum
from headrace.theano.tensor.shapes import integer_scalar
from headrace.theano.tensor.type import TensorType, upcast
from headrace.theano.tensor.var import TensorVariable, as_tensor_variable
from headrace.theano.updates import OrderedUpdates


def _row_like(x: TensorVariable) -> TensorVariable:
    return _with_test_value(TensorType(x.dtype, x.broadcastable[1:])(x.name and f"{x.name}[t]"), x, 0)


def _with_test_value(inner: TensorVariable, outer: TensorVariable, index: Any) -> TensorVariable:
    if is_watching() and has_test_value(outer):
        inner.tag.test_value = get_test_value(outer)[index]
    return inner


def _shifted(sequence: Tapped, go_backwards: bool) -> list[TensorVariable]:
    """A copy for each tap, cut to the steps at which all the taps, and the present, exist."""
    x, earliest, latest = sequence.variable, min(0, *sequence.taps), max(0, *sequence.taps)
    parts = [x if earliest == latest else x[tap - earliest : tap - latest or None] for tap in sequence.taps]
    return [part[::-1] if go_backwards else part for part in parts]


def _first_states(recurrence: Tapped) -> list[TensorVariable]:
    """The oldest first."""
    x, taps = recurrence
    return [x] if taps == [-1] else [x[at] for at in range(-min(taps))]


def _fed_back(output: TensorVariable, state: TensorVariable, at: int) -> TensorVariable:
    if output.ndim != state.ndim or upcast(output.dtype, state.dtype) != state.dtype:
        message = f"output {at} of the step is a {output.type}, but its initial state gives a {state.type}"
        raise problem(ValueError, message, "cast one of them" if output.ndim == state.ndim else "check its taps")
    return cast(output, state.dtype)


def _require_all_passed(results: Sequence[Variable], passed: Sequence[Variable]) -> None:
    """Theano asks this only of shared variables that the loop does not update."""
    for each in ancestors(results, passed):
        if isinstance(each, SharedVariable) and each not in passed:
            raise problem(
                MissingInputError, f"with strict=True, the step may not use {each}", "add it to non_sequences"
            )


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: Any = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:
    """`mode`, `name`, `profile` and `allow_gc` have no effect."""
    series = [part for each in as_list_or_empty(sequences) for part in _shifted(sequence_from(each), go_backwards)]
    if n_steps is None and not series:
        raise problem(ValueError, "scan needs a sequence or n_steps")
    most = (
        functools.reduce(minimum, (x.shape[0] for x in series))
        if n_steps is None
        else integer_scalar(n_steps, "n_steps")
    )
    recurrences = [recurrence_from(each) for each in as_list_or_empty(outputs_info)]
    firsts = {at: _first_states(each) for at, each in enumerate(recurrences) if each}
    rows, pasts = (
        [_row_like(x) for x in series],
        {at: [_with_test_value(x.type(x.name), x, ...) for x in states] for at, states in firsts.items()},
    )
    passed = [as_tensor_variable(each) for each in as_list_or_empty(non_sequences)]
    tapped = [pasts[at][tap] for at, each in enumerate(recurrences) if each for tap in each.taps]
    outputs, updates, stop = sorted_out(fn(*rows, *tapped, *passed))
    if recurrences and len(outputs) != len(recurrences):
        hint = "list None for an output that is not fed back"
        raise problem(
            ValueError, f"the step gives {len(outputs)} outputs, but outputs_info has {len(recurrences)}", hint
        )

    following, newest = list[Variable](), dict[int, int]()
    for at, states in pasts.items():
        outputs[at] = _fed_back(outputs[at], states[-1], at)
        following += [*states[1:], outputs[at]]
        newest[at] = len(following) - 1
    varying = [*rows, *(state for states in pasts.values() for state in states)]
    ending, outside = [] if stop is None else [stop], [each for each in passed if not isinstance(each, SharedVariable)]
    updates |= default_updates([*outputs, *updates.values(), *ending], [*varying, *outside], updates)
    if strict:
        _require_all_passed([*outputs, *updates.values(), *ending], [*varying, *passed, *updates])

    results = [*following, *updates.values(), *outputs, *ending]
    # What is passed counts as used even if no step reads it, so a function may take it as an input.
    fixed = frontier([*results, *outside], [*varying, *updates], outside)
    initial = [*(state for states in firsts.values() for state in states), *updates]
    op = Scan(
        Subgraph([*varying, *updates, *fixed], results),
        len(rows),
        len(initial),
        newest,
        bool(ending),
        truncate_gradient,
    )
    stacks = [TensorType(each.dtype, (False, *each.broadcastable))() for each in outputs]
    lasts = [each.type() for each in initial]
    Apply(op, [most, *series, *initial, *fixed], [*lasts, *stacks, TensorType("int64", ())()])
    given = stacks if return_list or len(stacks) > 1 else stacks[0] if stacks else None
    return given, OrderedUpdates(zip(updates, lasts[len(following) :]))


def map(
    fn: Callable[..., Any],
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    return scan(fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards)


def reduce(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards)
    return [each[-1] for each in stacks] if isinstance(stacks, list) else stacks[-1], updates


def foldl(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    return reduce(fn, sequences, outputs_info, non_sequences)


def foldr(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    return reduce(fn, sequences, outputs_info, non_sequences, go_backwards=True)
