"""Variables: the names that operators read and write, with what is declared of them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from headrace.errors import user_line
from headrace.fluid import unique_name
from headrace.fluid.framework import arithmetic, slicing
from headrace.fluid.framework.dtypes import DTypeSpec, convert_np_dtype_to_dtype_
from headrace.fluid.framework.views import VarView
from headrace.fluid.missing import with_refused_members
from headrace.program import wire
from headrace.program.desc import GRAD, VarDesc, VarType

if TYPE_CHECKING:
    from headrace.fluid.clip import ErrorClipByValue, GradientClipBase
    from headrace.fluid.framework.block import Block
    from headrace.fluid.framework.operator import Operator
    from headrace.fluid.regularizer import WeightDecayRegularizer


def grad_var_name(var_name: str) -> str:
    return var_name + GRAD


def name_of(var: Variable | str) -> str:
    """The name of a variable that is given either as itself or by name."""
    if isinstance(var, Variable):
        return var.name
    if not isinstance(var, str):
        raise TypeError(f"expected a Variable or its name, got {type(var).__name__}")
    return var


def declared_shape(shape: Iterable[int | None], name: str) -> tuple[int, ...]:
    try:
        sizes = tuple(-1 if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise user_line().error(f"the shape of {name} must be a list of whole numbers, got {shape!r}") from None
    if any(abs(size) >= 2**63 for size in sizes):
        raise user_line().error(f"the shape {list(sizes)} of {name} is too large")
    return sizes


@with_refused_members("paddle.fluid.Variable")
class Variable:
    """A tensor in a program. Declaring a name again must agree with what the block already says of it.

    Unlike Fluid, which raises for both, `x == None` is False and an index may hold `...`, as Python code expects.
    Slices such as `x[::2]` and `x[2::-1]` are Python's too, and `x[0, ::-1]` reverses the axis that it names, where
    Fluid reverses the next.
    """

    _part_of: tuple[VarDesc, slice] | None = None
    """On a parameter server: the variable of the whole model, and which of its rows this one holds."""

    def __init__(
        self,
        block: Block,
        type: VarType = VarType.LOD_TENSOR,
        name: str | None = None,
        shape: Iterable[int | None] | None = None,
        dtype: DTypeSpec | None = None,
        lod_level: int | None = None,
        capacity: int | None = None,
        persistable: bool | None = None,
        error_clip: ErrorClipByValue | None = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        belong_to_optimizer: bool = False,
        **kwargs: Any,
    ) -> None:
        name = unique_name.generate("_generated_var") if name is None else name_of(name)
        given = {
            "type": VarType(type),
            "shape": None if shape is None else declared_shape(shape, name),
            "dtype": None if dtype is None else convert_np_dtype_to_dtype_(dtype),
            "lod_level": lod_level,
            "persistable": None if persistable is None else bool(persistable),
        }
        desc = _declare(block, name, {field: value for field, value in given.items() if value is not None})
        desc.need_check_feed |= need_check_feed
        self._attach(block, desc)
        self.stop_gradient, self.is_data, self.belong_to_optimizer = stop_gradient, is_data, belong_to_optimizer
        self.error_clip = error_clip
        block.program._edited()

    def _set_error_clip(self, error_clip: ErrorClipByValue | None) -> None:
        """Have optimizers limit this variable's gradient before it flows further back."""
        self.error_clip = error_clip

    def _attach(self, block: Block, desc: VarDesc) -> None:
        self.block, self._desc = block, desc
        self.op: Operator | None = None
        block.vars[desc.name] = self

    @property
    def desc(self) -> VarView:
        return VarView(self)

    @property
    def name(self) -> str:
        return self._desc.name

    @name.setter
    def name(self, new_name: str) -> None:
        self.block._rename_var(self.name, new_name)

    @property
    def grad_name(self) -> str:
        return grad_var_name(self.name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._desc.shape

    @property
    def dtype(self) -> VarType:
        return self._desc.dtype

    @property
    def type(self) -> VarType:
        return self._desc.type

    @property
    def lod_level(self) -> int:
        return self._desc.lod_level

    @property
    def persistable(self) -> bool:
        return self._desc.persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        self.desc.set_persistable(persistable)

    def astype(self, dtype: DTypeSpec) -> Variable:
        """This variable, cast to `dtype`."""
        return arithmetic.cast(self, convert_np_dtype_to_dtype_(dtype))

    def to_string(self, throw_on_error: bool, with_details: bool = False) -> str:
        details = "".join(f"{name}: {getattr(self, name)}\n" for name in self._DETAILS) if with_details else ""
        return wire.as_text(self._desc) + details

    _DETAILS: tuple[str, ...] = ("stop_gradient",)

    def __repr__(self) -> str:
        return self.to_string(True)

    def __getitem__(self, item: Any) -> Variable:
        return slicing.index(self, item)

    def __iter__(self) -> Iterator[Variable]:
        if not self.shape or self.shape[0] < 0:
            raise TypeError(f"cannot iterate over {self.name}: its number of rows is not known until it runs")
        return (self[row] for row in range(self.shape[0]))

    def __neg__(self) -> Variable:
        return arithmetic.scaled(self, -1, 0)

    __add__ = __radd__ = arithmetic.binary("elementwise_add", as_scale=lambda number: (1, number))
    __sub__ = arithmetic.binary("elementwise_sub", as_scale=lambda number: (1, -number))
    __rsub__ = arithmetic.binary("elementwise_sub", as_scale=lambda number: (-1, number), reflected=True)
    __mul__ = __rmul__ = arithmetic.binary("elementwise_mul", as_scale=lambda number: (number, 0))
    __truediv__ = __div__ = arithmetic.divide
    __rtruediv__ = __rdiv__ = arithmetic.binary("elementwise_div", reflected=True)
    __pow__ = arithmetic.binary("elementwise_pow")
    __rpow__ = arithmetic.binary("elementwise_pow", reflected=True)
    __floordiv__ = arithmetic.binary("elementwise_floordiv")
    __mod__ = arithmetic.binary("elementwise_mod")
    __eq__ = arithmetic.binary("equal")  # type: ignore[assignment]
    __ne__ = arithmetic.binary("not_equal")  # type: ignore[assignment]
    __lt__ = arithmetic.binary("less_than")
    __le__ = arithmetic.binary("less_equal")
    __gt__ = arithmetic.binary("greater_than")
    __ge__ = arithmetic.binary("greater_equal")
    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that a NumPy number on the left leaves the arithmetic to us


def _declare(block: Block, name: str, fields: dict[str, Any]) -> VarDesc:
    desc = block._desc.vars.setdefault(name, VarDesc(name, origin=user_line(), **fields))
    for field, value in fields.items():
        if value != (earlier := getattr(desc, field)):
            place = f" at {desc.origin}" if desc.origin else ""
            raise user_line().error(f"{name} is given the {field} {value!r}, but was declared{place} with {earlier!r}")
    return desc


class Parameter(Variable):
    """A persistable variable that optimizers update."""

    _DETAILS = ("stop_gradient", "trainable", "optimize_attr", "regularizer", "do_model_average")

    def __init__(
        self, block: Block, shape: Iterable[int], dtype: DTypeSpec, type: VarType = VarType.LOD_TENSOR, **kwargs: Any
    ) -> None:
        name = kwargs.get("name") or "a parameter"
        sizes = declared_shape(shape, name)
        if not sizes or min(sizes) < 0:
            hint = "declare every size of the layer's input, except that of the batch"
            raise user_line().error(f"{name} needs a fixed shape, got {list(sizes)}", hint)
        kwargs["persistable"] = True
        super().__init__(block, type, shape=sizes, dtype=dtype, **kwargs)
        self.trainable: bool = kwargs.get("trainable", True)
        self.optimize_attr: dict[str, Any] = kwargs.get("optimize_attr", {"learning_rate": 1.0})
        self.regularizer: WeightDecayRegularizer | None = kwargs.get("regularizer")
        self.do_model_average: bool | None = kwargs.get("do_model_average")
        self.gradient_clip_attr: GradientClipBase | None = kwargs.get("gradient_clip_attr")
        self.is_distributed = False
