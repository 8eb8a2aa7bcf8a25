"""Running a block or not, and choosing between variables."""

from collections.abc import Callable, Iterable
from functools import partial, reduce

from headrace import graph as g
from headrace.graph import Value
from headrace.graph.branches import Branch
from headrace.graph.elementwise import Cast
from headrace.graph.loops import as_flag
from headrace.ops.attributes import BlockIndex, Strings
from headrace.ops.control.arrays import TensorArray
from headrace.ops.control.block_traces import gradients, saving
from headrace.ops.control.carrying import Form, Variables, common_form, flattened, rebuilt
from headrace.ops.control.cotangents import mapped
from headrace.ops.control.define import control_operator, program_operator
from headrace.ops.control.frames import Call
from headrace.ops.control.items import rows_of
from headrace.ops.values import Held, Ragged, tensor_of
from headrace.program.desc import EMPTY


def if_then(condition: Value, run: Callable[[], Variables], before: Variables, names: Iterable[str]) -> dict[str, Held]:
    """The variables in `names`, as `run` leaves them if `condition` holds, and otherwise as they were."""
    forms: dict[str, Form] = {}

    def body() -> list[Value]:
        after = run()
        changed = [name for name in names if name in after and after[name] is not before.get(name)]
        forms.update({name: common_form(name, before.get(name), after[name]) for name in changed})
        return flattened(form.given(after[name]) for name, form in forms.items())

    branch = Branch(body)
    otherwise = {name: _kept_unless(condition, form, before.get(name)) for name, form in forms.items()}
    return rebuilt(otherwise, branch.taken_if(condition, flattened(otherwise.values())))


def _kept_unless(condition: Value, form: Form, held: Held | None) -> Held:
    """`held` in that form. If it must be a single number to have it, that matters only when it is not replaced."""
    if not isinstance(held, Value | Ragged) or form.element is None:
        return form.given(held)
    rows = rows_of(held)
    if rows.rank == len(form.element.shape) or rows.size == 1:
        return form.given(held)
    unused = {"X": form.given(g.full((), 0, rows.dtype))}
    kept = Branch(lambda: flattened([form.given(held)])).taken_if(~as_flag(condition), flattened(unused.values()))
    return rebuilt(unused, kept)["X"]


def _run_conditionally(call: Call, is_scalar: bool) -> dict[str, Held]:
    values = call.frame.values
    if is_scalar:
        condition = rows_of(call.tensor("Cond"))
    else:
        given = [tensor_of(values[name]) for name in call.op.inputs.get("Input", []) if name in values]
        sizes = dict.fromkeys(each.size for each in given if each is not None)
        condition = reduce(Value.__and__, (g.as_value(size, g.INT64) > 0 for size in sizes), g.as_value(1, g.BOOL))
    return if_then(condition, lambda: call.run_block({}, call.wanted), values, call.wanted)


@program_operator("Cond[] Input[] -> Out[] Scope", reads="Cond", runs_block=True)
def conditional_block(
    call: Call, *, sub_block: BlockIndex, is_scalar_condition: bool = False, skip_eager_deletion_vars: Strings = ()
) -> dict[str, Held]:
    """Runs the block if Cond is true or, without `is_scalar_condition`, if no tensor in Input is empty."""
    return saving(call, "Scope", partial(_run_conditionally, is_scalar=is_scalar_condition))


@program_operator("Cond[] Input[] Out[] Out@GRAD[] Scope -> Input@GRAD[]", reads="Out@GRAD Scope")
def conditional_block_grad(
    call: Call, *, sub_block: BlockIndex, is_scalar_condition: bool = False, skip_eager_deletion_vars: Strings = ()
) -> dict[str, Held]:
    return gradients(call, "Scope", "Out@GRAD", _fitted)


def _fitted(cotangent: Value, x: Value) -> Value:
    """The branch that was not taken gets zeros, which have the shape of the other's result."""
    if cotangent.shape == x.shape:
        return cotangent
    return g.reshape(g.take_rows(g.reshape(cotangent, (cotangent.size,)), g.iota([x.size], 0)), x.shape)


def _choice(mask: Value, count: int) -> Value:
    g.require(g.sizes_equal(mask.size, 1), f"the mask must be one integer, got {mask}")
    if count > 1 and isinstance(mask.op, Cast) and mask.inputs[0].dtype == g.BOOL:
        return g.reshape(mask, ())  # as from `cond`: with no check, tiny nested branches need no loop
    return g.checked_index(g.reshape(mask, ()), count, "mask")


@control_operator("X[] Mask -> Out", gradient="select_output Mask X=Out@GRAD -> Out=X@GRAD")
def select_input(xs: list[Value | Ragged | TensorArray], mask: Value) -> Held:
    choice, chosen = _choice(mask, len(xs)), dict[str, Held](X=xs[0])
    for number, x in enumerate(xs[1:], 1):
        chosen |= if_then(g.equal(choice, number), partial(dict, X=x), chosen, ["X"])
    return chosen["X"]


@program_operator("X Mask -> Out[]", reads="X Mask", gradient="select_input Mask X=Out@GRAD -> Out=X@GRAD")
def select_output(call: Call) -> dict[str, Held]:
    """The outputs that the mask does not choose, which Fluid leaves unset, are zeros."""
    names = call.op.outputs.get("Out", [])
    if not call.has_value("X"):
        return {}
    x, choice = call.frame.values[call.input("X")], _choice(rows_of(call.tensor("Mask")), len(names))
    return {
        name: mapped(partial(_only_if, g.equal(choice, number)), x)
        for number, name in enumerate(names)
        if name != EMPTY
    }


def _only_if(condition: Value, x: Value) -> Value:
    return g.where(condition, x, 0)
