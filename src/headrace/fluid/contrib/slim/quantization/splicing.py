"""Putting a user's layers before an operator, in a program that already has its backward pass."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from headrace.errors import user_line
from headrace.fluid import layers, unique_name
from headrace.fluid.backward import append_backward
from headrace.fluid.contrib.slim.quantization.marks import result
from headrace.fluid.data import data
from headrace.fluid.executor import Executor
from headrace.fluid.framework import Block, Operator, Program, Variable, grad_var_name, program_guard
from headrace.fluid.scope import Scope

Function = Callable[[Variable], Variable]


def splice(
    function: Function,
    x: Variable,
    op: Operator,
    slot: str,
    scope: Scope,
    is_test: bool,
    optimizer_func: Callable[[], Any] | None,
) -> Variable:
    """`function(x)`, which is to be the input of `op` in `slot`. It is built apart, with the mean as its loss."""
    gradient = None if is_test else _gradient_of(op)
    with program_guard(apart := Program(), startup := Program()), unique_name.guard(f"{x.name}_"):
        given = data(f"{x.name}_tmp_input", x.shape, x.dtype, x.lod_level)
        given.stop_gradient = False
        out, own = function(given), apart.global_block()
        if not isinstance(out, Variable) or apart.num_blocks > 1:
            raise user_line().error("a function for quantization must return a Variable, and use no loop or branch")
        if out is given:
            return x
        forward = list(own.ops)
        if gradient is not None:
            _train(layers.mean(out), optimizer_func)
    Executor().run(startup, scope=scope)

    block = op.block
    _copy(forward, block, op.idx, {given.name: x.name})
    if gradient is not None:
        later = own.ops[len(forward) + 3 :]  # past the mean, the 1 that starts the backward pass, and their gradient
        backward = [each for each in later if each._is_backward_op()]
        _copy([each for each in later if each not in backward], block, len(block.ops), {})
        gradient.desc.set_input(slot, [out.name])
        _continue_gradient(gradient, slot, backward, given, x, out)
    return block.var(out.name)


def _train(loss: Variable, optimizer_func: Callable[[], Any] | None) -> None:
    if not any(parameter.trainable for parameter in loss.block.all_parameters()):
        append_backward(loss)
    elif optimizer_func is None:
        raise user_line().error("a function for quantization has parameters, so the pass needs an optimizer_func")
    else:
        optimizer_func().minimize(loss)


def _gradient_of(op: Operator) -> Operator | None:
    arriving, gradients = (
        grad_var_name(result(op).name),
        (each for each in op.block.ops if each.type == f"{op.type}_grad"),
    )
    return next((each for each in gradients if any(name.startswith(arriving) for name in each.input_arg_names)), None)


def _continue_gradient(
    gradient: Operator, slot: str, backward: list[Operator], given: Variable, x: Variable, out: Variable
) -> None:
    """Has `gradient` give that of `out`, and `backward` go on from there to what it gave before."""
    block, slot, own = gradient.block, grad_var_name(slot), grad_var_name(given.name)
    former = next((name for name in gradient._desc.output_names() if name in gradient.output(slot)), own)
    copies = _copy(backward, block, gradient.idx + 1, {given.name: x.name, own: former})
    writers = [each for each in copies if former in each.output_arg_names]
    if former != own and not writers:
        message = f"a function for quantization gives {x.name} no gradient"
        raise user_line().error(message, "to round it, add a difference whose stop_gradient is set")
    _declare(block, out.block.vars.get(grad_var_name(out.name), out), grad_var_name(out.name))
    gradient.desc.set_output(slot, [grad_var_name(out.name)])

    # Several places average a parameter's gradient after the operator that names the two of them.
    if former in (pairs := _role_variables(gradient)):
        at = pairs.index(former) - 1
        gradient._set_attr("op_role_var", pairs[:at] + pairs[at + 2 :])
        writers[-1]._set_attr("op_role_var", _role_variables(writers[-1]) + pairs[at : at + 2])


def _role_variables(op: Operator) -> list[str]:
    return list(op.attr("op_role_var")) if op.has_attr("op_role_var") else []


def _copy(ops: list[Operator], block: Block, position: int, renamed: dict[str, str]) -> list[Operator]:
    copies = []
    for offset, op in enumerate(ops):
        copies.append(copy := block._adopt_op(position + offset, op._desc.copy()))
        for name in op._desc.input_names() + op._desc.output_names():
            _declare(block, op.block.var(name), new_name := renamed.get(name, name))
            copy._rename_input(name, new_name)
            copy._rename_output(name, new_name)
    return copies


def _declare(block: Block, like: Variable, name: str) -> None:
    if not block.has_var(name):
        vars(block.create_var(name=name)._desc).update(vars(replace(like._desc, name=name)))
