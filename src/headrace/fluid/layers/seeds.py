"""For the random layers that keep their state in a variable."""

from headrace.fluid import unique_name
from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper


def seeded(helper: LayerHelper, seed: int | Variable) -> tuple[Variable, int | None]:
    """That variable, and the number that it starts from unless it is the caller's own."""
    if isinstance(seed, Variable):
        return seed, None
    name = unique_name.generate(f"{helper.layer_type}_seed")
    return helper.create_global_variable(name=name, dtype="int64", shape=[1], persistable=True), seed
