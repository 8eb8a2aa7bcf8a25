"""Folds what scales and shifts a product by fixed values, as a trained batch norm does, into weights and a bias."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from headrace import graph as g
from headrace.compiler.factoring import as_factor, product_with, relettered, reshaped
from headrace.errors import Site
from headrace.graph import Value
from headrace.graph.core import building, topological
from headrace.graph.elementwise import Cast, Elementwise
from headrace.graph.reductions import Contract
from headrace.graph.views import Reshape, Transpose
from headrace.sizes import symbols_of


@dataclass(frozen=True)
class _Affine:
    """`product * scale + shift`, seen through `views`. The two factors are in the product's own axes."""

    product: Value
    has_fixed_weights: bool
    views: tuple[Value, ...] = ()
    scale: Value | None = None
    shift: Value | None = None

    def then(self, name: str, operand: Value) -> "_Affine | None":
        factor = self._in_own_axes(operand)
        if factor is None:
            return None
        if name in ("add", "subtract"):
            term = factor if name == "add" else -factor
            return replace(self, shift=term if self.shift is None else self.shift + term)
        factor = factor if name == "multiply" else 1 / factor
        shift = None if self.shift is None else self.shift * factor
        return replace(self, scale=factor if self.scale is None else self.scale * factor, shift=shift)

    def _in_own_axes(self, factor: Value) -> Value | None:
        for view in reversed(self.views):
            if isinstance(view.op, Transpose):
                factor = g.transpose(factor, [view.op.perm.index(axis) for axis in range(view.rank)])
            elif (moved := reshaped(factor, view.shape, view.inputs[0].shape)) is None:
                return None
            else:
                factor = moved
        return factor

    @property
    def scales_weights(self) -> bool:
        op = self.product.op
        if self.scale is None or not (self.has_fixed_weights and isinstance(op, Contract)):
            return False
        return relettered(self.scale, op.result, op.right) is not None

    def value(self) -> Value:
        x, folded = self.product, None
        if self.scale is not None:
            if self.has_fixed_weights and isinstance(x.op, Contract):
                with building(x.site):
                    folded = product_with(x.op, x.inputs[0], x.inputs[1], self.scale)
            x = x * self.scale if folded is None else folded
        x = x if self.shift is None else x + self.shift
        for view in self.views:
            x = replace(view, inputs=(x,))
        return x


def fold_scales(outputs: Sequence[Value], fixed: Container[Value], folded: dict[Site, Site]) -> list[Value]:
    """`fixed` values do not depend on what is fed. Nothing is folded past a value that has another use.

    Notes in `folded` each scaling that weights took over, with the product whose they are.
    """
    values = topological(outputs)
    uses = Counter([*outputs, *(source for value in values for source in value.inputs)])
    new: dict[Value, Value] = {}
    chains: dict[Value, _Affine] = {}
    for value in values:
        new[value] = replace(value, inputs=tuple(new[source] for source in value.inputs))
        if value in fixed or value.dtype.kind != "f":
            continue
        if isinstance(value.op, Contract) or (isinstance(value.op, Cast) and isinstance(value.inputs[0].op, Contract)):
            chains[value] = _Affine(new[value], value.inputs[-1] in fixed)
        for position, source in enumerate(value.inputs):
            if source in chains and uses[source] == 1:
                with building(value.site):
                    if longer := _extended(chains[source], value, position, new, fixed):
                        chains[value], new[value] = longer, longer.value()
                        if longer.scale is not chains[source].scale and longer.scales_weights:
                            folded[value.site] = longer.product.site
    return [new[output] for output in outputs]


def _extended(
    chain: _Affine, value: Value, position: int, new: dict[Value, Value], fixed: Container[Value]
) -> _Affine | None:
    match value.op:
        case Reshape() | Transpose():
            return replace(chain, views=(*chain.views, value))
        case Elementwise(name) if name in ("add", "multiply") or (name in ("subtract", "divide") and position == 0):
            operand = as_factor(value.inputs[1 - position])
            is_known = operand in fixed and not symbols_of(*operand.shape)
            return chain.then(name, new[operand]) if is_known else None
    return None
