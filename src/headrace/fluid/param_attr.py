"""How a layer's parameter is named, started and trained."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from headrace.errors import user_line
from headrace.fluid.initializer import Initializer
from headrace.fluid.missing import missing_names
from headrace.fluid.regularizer import WeightDecayRegularizer

if TYPE_CHECKING:
    from headrace.fluid.clip import GradientClipBase

__all__ = ["ParamAttr", "WeightNormParamAttr"]


@dataclass(eq=False)
class ParamAttr:
    """Layers that are given the same `name` share the parameter. `learning_rate` multiplies the optimizer's.

    Unlike Fluid 1.8, which dropped the keyword, it takes `gradient_clip` as earlier versions did, since old scripts
    pass it. That is `fluid.clip.set_gradient_clip` for this one parameter.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    gradient_clip: GradientClipBase | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.name == "":
            raise user_line().error("a parameter's name cannot be empty")
        for label, kind in (("name", str), ("initializer", Initializer), ("regularizer", WeightDecayRegularizer)):
            if not isinstance(value := getattr(self, label), kind | None):
                raise TypeError(f"ParamAttr takes a {kind.__name__} as its {label}, got {value!r}")

    @staticmethod
    def _to_attr(arg: ParamSpec) -> Any:
        """A ParamAttr from any of its short forms. A list gives a list, and False (no parameter) stays False."""
        match arg:
            case ParamAttr() | False:
                return arg
            case None | True:
                return ParamAttr()
            case str():
                return ParamAttr(name=arg)
            case Initializer():
                return ParamAttr(initializer=arg)
            case WeightDecayRegularizer():
                return ParamAttr(regularizer=arg)
            case list() | tuple():
                return [ParamAttr._to_attr(each) for each in arg]
        raise TypeError(f"expected a ParamAttr, a name, an initializer, a regularizer or a bool, got {arg!r}")

    def _to_kwargs(self, with_initializer: bool = False) -> dict[str, Any]:
        """The arguments for `Block.create_parameter`."""
        return {
            "name": self.name,
            "optimize_attr": {"learning_rate": self.learning_rate},
            "regularizer": self.regularizer,
            "trainable": self.trainable,
            "do_model_average": self.do_model_average,
            "gradient_clip_attr": self.gradient_clip,
        } | ({"initializer": self.initializer} if with_initializer else {})


class WeightNormParamAttr(ParamAttr):
    """Makes the weight from two parameters: a direction `NAME_v`, and a length `NAME_g` for each position on `dim`.

    With no `dim`, the whole weight has one length.
    """

    params_with_weight_norm: ClassVar[list[Any]] = []
    """The weights that have been made so."""

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = False,
    ) -> None:
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average=do_model_average)
        self.dim = dim


ParamSpec: TypeAlias = ParamAttr | str | Initializer | WeightDecayRegularizer | bool | Sequence["ParamSpec"] | None
"""What a layer takes as `param_attr` or `bias_attr`."""

__getattr__ = missing_names("paddle.fluid.param_attr")
