"""The LSTM that Fluid leaves to cuDNN."""

from headrace.errors import user_line
from headrace.fluid.framework import Variable
from headrace.fluid.initializer import Initializer
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import flat_size
from headrace.graph.views import concrete
from headrace.ops.stacked_lstm import weight_shapes
from headrace.program.desc import VarType

__all__ = ["lstm"]


def lstm(
    input: Variable,
    init_h: Variable,
    init_c: Variable,
    max_len: int,
    hidden_size: int,
    num_layers: int,
    dropout_prob: float = 0.0,
    is_bidirec: bool = False,
    is_test: bool = False,
    name: str | None = None,
    default_initializer: Initializer | None = None,
    seed: int = -1,
) -> tuple[Variable, Variable, Variable]:
    """Layers of LSTMs over [time, batch, width]. Returns the last one's outputs, and the last states of all.

    The states are [num_layers * directions, batch, hidden_size]. `max_len` has no effect.

    Unlike Fluid, it runs on the CPU; and it refuses first states of another shape, which Fluid reads regardless.
    """
    helper = LayerHelper("cudnn_lstm", input=input, name=name)
    dtype = helper.input_dtype()
    if len(input.shape) != 3 or min(width := input.shape[2], hidden_size, num_layers) <= 0:
        wanted = "[time, batch, width] with a known width, and a positive hidden_size and num_layers"
        raise user_line().error(f"lstm needs {wanted}; got {list(input.shape)}, {hidden_size} and {num_layers}")
    length = sum(
        flat_size(concrete(each)) for each in weight_shapes(width, hidden_size, num_layers, 1 + bool(is_bidirec))
    )
    weights = helper.create_parameter(None, [length], dtype, default_initializer=default_initializer)
    cache = helper.create_variable(persistable=True, type=VarType.RAW, stop_gradient=True)
    out, last_hidden, last_cell = helper.emit(
        "cudnn_lstm",
        {"Input": input, "InitH": init_h, "InitC": init_c, "W": weights, "Cache": cache},
        ["Out", "last_h", "last_c"],
        max_len=max_len,
        input_size=width,
        hidden_size=hidden_size,
        num_layers=num_layers,
        is_bidirec=is_bidirec,
        dropout_prob=dropout_prob,
        is_test=is_test,
        seed=seed,
    )
    return out, last_hidden, last_cell
