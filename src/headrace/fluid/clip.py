"""Limits on gradients: on those of parameters before an update, and on any variable's as it flows back."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from headrace.errors import user_line
from headrace.fluid import layers
from headrace.fluid.backward import Variables, variable_names
from headrace.fluid.framework import Block, Parameter, Program, Variable, name_scope
from headrace.fluid.framework.defaults import program_or_default
from headrace.fluid.layers import arithmetic
from headrace.fluid.missing import missing_names
from headrace.notices import warn
from headrace.program.desc import VarType
from headrace.program.nesting import blocks_under

__all__ = [
    *("ErrorClipByValue", "GradientClipByGlobalNorm", "GradientClipByNorm", "GradientClipByValue"),
    *("append_gradient_clip_ops", "set_gradient_clip"),
]

Pair = tuple[Variable, Variable]
Gradients = Iterable[tuple[Variable, Variable | None]]
"""Parameters, each with its gradient if it has one."""
NeedClip = Callable[[Variable], bool] | None


def _limits(max: float, min: float | None) -> tuple[float, float]:
    low, high = -float(max) if min is None else float(min), float(max)
    if not low <= high:
        raise user_line().error(f"the lower limit {low} is above the upper limit {high}")
    return low, high


def _norm_limit(clip_norm: float) -> float:
    if not float(clip_norm) > 0:
        raise user_line().error(f"clip_norm must be above 0, got {clip_norm}")
    return float(clip_norm)


class GradientClipBase:
    """Call one on parameters with their gradients. It leaves alone those for which `need_clip` returns False."""

    def __init__(self, need_clip: NeedClip = None) -> None:
        if need_clip is not None and not callable(need_clip):
            raise TypeError(f"{user_line()}: need_clip must be a function of a parameter, got {need_clip!r}")
        self._need_clip_func = need_clip

    def __call__(self, params_grads: Gradients) -> list[Pair]:
        pairs = list(params_grads)
        if any(getattr(param, "gradient_clip_attr", None) for param, _ in pairs):
            warn("grad_clip takes the place of the clips that set_gradient_clip or ParamAttr gave the parameters")
        return _clip_each(pairs, lambda param: self)

    def _group(self) -> Hashable:
        """Parameters whose clips agree in this are clipped together."""
        return id(self)

    def _clip_together(self, pairs: Sequence[Pair]) -> list[Variable]:
        clipped = []
        for param, grad in pairs:
            with param.block.program._optimized_guard([param, grad]):
                clipped.append(self._clip_one(grad))
        return clipped

    def _clip_one(self, grad: Variable) -> Variable:
        raise NotImplementedError(f"{type(self).__name__} does not say how to clip a gradient")


class GradientClipByValue(GradientClipBase):
    """Keeps each element of a gradient from `min` to `max`. `min` defaults to `-max`."""

    def __init__(self, max: float, min: float | None = None, need_clip: NeedClip = None) -> None:
        super().__init__(need_clip)
        self.min, self.max = _limits(max, min)

    def __str__(self) -> str:
        return f"GradientClipByValue(max={self.max}, min={self.min})"

    def _clip_one(self, grad: Variable) -> Variable:
        return arithmetic.clip(grad, self.min, self.max)


class GradientClipByNorm(GradientClipBase):
    """Scales down each gradient whose own norm is above `clip_norm`."""

    def __init__(self, clip_norm: float, need_clip: NeedClip = None) -> None:
        super().__init__(need_clip)
        self.clip_norm = _norm_limit(clip_norm)

    def __str__(self) -> str:
        return f"GradientClipByNorm({self.clip_norm})"

    def _clip_one(self, grad: Variable) -> Variable:
        return layers.clip_by_norm(grad, self.clip_norm)


class GradientClipByGlobalNorm(GradientClipBase):
    """Scales down all the gradients of a group alike, if their joint norm is above `clip_norm`."""

    def __init__(self, clip_norm: float, group_name: str = "default_group", need_clip: NeedClip = None) -> None:
        super().__init__(need_clip)
        self.clip_norm, self.group_name = _norm_limit(clip_norm), group_name

    def __str__(self) -> str:
        return f"GradientClipByGlobalNorm({self.clip_norm}, {self.group_name!r})"

    def _group(self) -> Hashable:
        return self.group_name

    def _clip_together(self, pairs: Sequence[Pair]) -> list[Variable]:
        guard, dtype = pairs[0][0].block.program._optimized_guard, pairs[0][1].dtype
        squares, clipped = [], []
        for pair in pairs:
            with guard(pair):
                total = layers.reduce_sum(layers.square(_distinct_rows(pair[1])))
                squares.append(total if total.dtype == dtype else layers.cast(total, dtype))
        with guard(pairs[-1]):
            norm = layers.sqrt(layers.sums(squares))
            limit = layers.fill_constant([1], dtype, self.clip_norm)
            factor = layers.elementwise_div(limit, layers.elementwise_max(limit, norm))
        for param, grad in pairs:
            with guard([param, grad]):
                own = factor if grad.dtype == dtype else layers.cast(factor, grad.dtype)
                clipped.append(layers.elementwise_mul(grad, own))
        return clipped


def _distinct_rows(grad: Variable) -> Variable:
    is_sparse = grad.type == VarType.SELECTED_ROWS
    return layers.get_tensor_from_selected_rows(layers.merge_selected_rows(grad)) if is_sparse else grad


def _clip_each(params_grads: Gradients, clip_of: Callable[[Variable], Any]) -> list[Pair]:
    pairs = [(param, grad) for param, grad in params_grads if grad is not None]
    groups: dict[Hashable, tuple[GradientClipBase, list[int]]] = {}
    for position, (param, _) in enumerate(pairs):
        if (clip := clip_of(param)) is None:
            continue
        _check_clip(clip, f"the clip of {param.name}")
        if clip._need_clip_func is None or clip._need_clip_func(param):
            first, members = groups.setdefault(clip._group(), (clip, []))
            if str(first) != str(clip):
                raise user_line().error(f"{param.name} has {clip}, but others of its group have {first}")
            members.append(position)

    for clip, members in groups.values():
        block = pairs[members[0]][0].block.program.current_block()
        start = len(block.ops)
        with name_scope("gradient_clip"):
            clipped = clip._clip_together([pairs[position] for position in members])
        renamed = {pairs[position][1].name: grad.name for position, grad in zip(members, clipped)}
        for op in block.ops[start:]:  # transpilers look there for the gradient that the update takes
            op._set_attr("op_role_var", [renamed.get(name, name) for name in op.attr("op_role_var")])
        for position, grad in zip(members, clipped):
            pairs[position] = pairs[position][0], grad
    return pairs


def _check_clip(clip: Any, noun: str) -> None:
    if not isinstance(clip, GradientClipBase):
        raise TypeError(f"{user_line()}: {noun} must be one such as GradientClipByNorm(1.0), got {clip!r}")


def set_gradient_clip(
    clip: GradientClipBase, param_list: Variables | None = None, program: Program | None = None
) -> None:
    """Have later calls of `minimize` clip the gradients of `param_list`, by default of all the parameters so far.

    Unlike Fluid 1.8, which clips nothing unless every parameter has a clip, and then gives them all the last one's,
    each parameter gets its own, as in earlier versions. `need_clip` is honoured here too.
    """
    _check_clip(clip, "clip")
    block = program_or_default(program).global_block()
    names = variable_names(block.all_parameters() if param_list is None else param_list, "param_list")
    params = [var for var in map(block.var, names) if isinstance(var, Parameter)]
    if others := set(names).difference(param.name for param in params):
        raise TypeError(f"{user_line()}: set_gradient_clip takes parameters, and {min(others)} is not one")
    if any("ParamOut" in op.output_names for op in block.ops):
        warn("set_gradient_clip does not change the updates that minimize has already made")
    for param in params:
        param.gradient_clip_attr = clip


def append_gradient_clip_ops(param_grads: Gradients) -> list[Pair]:
    """Apply each parameter's own clip, from `set_gradient_clip` or its ParamAttr. Those without a gradient drop out."""
    return _clip_each(param_grads, lambda param: getattr(param, "gradient_clip_attr", None))


class ErrorClipByValue:
    """As a variable's `error_clip`, keeps each element of its gradient from `min` to `max`. `min` defaults to `-max`.

    Unlike Fluid, a variable inside a loop or branch cannot have one, since its gradient is no variable here.
    """

    def __init__(self, max: float, min: float | None = None) -> None:
        self.min, self.max = _limits(max, min)

    def __str__(self) -> str:
        return f"ErrorClipByValue(max={self.max}, min={self.min})"


def error_clip_callback(block: Block, context: Mapping[str, Any]) -> None:
    """For `append_backward`: apply `error_clip` to the gradients that the last operator completed."""
    op = block.ops[-1]
    if op.has_attr("sub_block"):
        _refuse_error_clips(block.program.block(op._block_attr("sub_block").forward_block_idx))
    for name in op.output_arg_names:
        if name in context and (clip := (var := block._var_recursive(context[name])).error_clip) is not None:
            if not isinstance(clip, ErrorClipByValue):
                raise TypeError(f"{user_line()}: the error_clip of {var.name} is no ErrorClipByValue: {clip!r}")
            block.append_op("clip", {"X": name}, {"Out": name}, {"min": clip.min, "max": clip.max})


def _refuse_error_clips(body: Block) -> None:
    program = body.program
    for inner in (body._desc, *blocks_under(program._desc, body._desc.ops)):
        for var in program.block(inner.idx).vars.values():
            if var.error_clip is not None:
                message = f"error_clip is not supported inside a loop or branch, where {var.name} is"
                raise user_line().error(message, "give the optimizer a grad_clip instead")


ClipByValue = GradientClipByValue
ClipByNorm = GradientClipByNorm
ClipByGlobalNorm = GradientClipByGlobalNorm

__getattr__ = missing_names("paddle.fluid.clip")
