"""The built-in LSTMs and GRUs: over whole sequences, and one step at a time."""

from headrace.arguments import require_among
from headrace.errors import user_line
from headrace.fluid.framework import DTypeSpec, Variable
from headrace.fluid.layer_helper import LayerHelper
from headrace.fluid.layers.dense import fc
from headrace.fluid.layers.shapes import concat
from headrace.fluid.param_attr import ParamSpec
from headrace.ops.cells import ACTIVATIONS

__all__ = ["dynamic_gru", "dynamic_lstm", "dynamic_lstmp", "gru_unit", "lstm_unit"]


def _lstm_bias(helper: LayerHelper, attr: ParamSpec, size: int, use_peepholes: bool, dtype: DTypeSpec) -> Variable:
    if attr is False:
        raise user_line().error(f"{helper.layer_type}: bias_attr cannot be False")
    bias: Variable = helper.create_parameter(attr, [1, (7 if use_peepholes else 4) * size], dtype, is_bias=True)
    return bias


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: DTypeSpec = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """The hidden states and the cells of an LSTM, each `size // 4` wide, over sequences that are `size` wide.

    Unlike Fluid, it has the true gradient. In float32, with a hidden size that is a multiple of 8, Fluid gives one only
    to the output gate; HEADRACE_IMITATE_LSTM_BUG=1 does the same. The first state of an empty sequence gets a gradient
    of 0, and not an arbitrary one.
    """
    helper, width = LayerHelper("lstm", name=name), size // 4
    weight = helper.create_parameter(param_attr, [width, 4 * width], dtype)
    bias = _lstm_bias(helper, bias_attr, width, use_peepholes, dtype)
    hidden, cell, *_ = helper.emit(
        "lstm",
        {"Input": input, "H0": h_0, "C0": c_0, "Weight": weight, "Bias": bias},
        ["Hidden", "Cell", "BatchGate", "BatchCellPreAct"],
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )
    return hidden, cell


def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
    dtype: DTypeSpec = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Variable, Variable]:
    """`dynamic_lstm`, with each hidden state projected to `proj_size` columns. Returns the projections and cells.

    Unlike Fluid, it applies `proj_activation`, where Fluid applies `cell_activation` in place of any but "identity". It
    has the true gradient, as `dynamic_lstm` does.
    """
    helper, width = LayerHelper("lstmp", name=name), size // 4
    if min(cell_clip or 0, proj_clip or 0) < 0:
        raise user_line().error(f"lstmp: a clip cannot be negative, got {cell_clip} and {proj_clip}")
    weight = helper.create_parameter(param_attr, [proj_size, 4 * width], dtype)
    projection = helper.create_parameter(param_attr, [width, proj_size], dtype)
    bias = _lstm_bias(helper, bias_attr, width, use_peepholes, dtype)
    projected, cell, _ = (helper.create_variable_for_type_inference(dtype) for _ in range(3))  # Fluid skips a name
    helper.emit(
        "lstmp",
        {"Input": input, "H0": h_0, "C0": c_0, "Weight": weight, "ProjWeight": projection, "Bias": bias},
        ["BatchHidden", "BatchGate", "BatchCellPreAct"],
        into={"Projection": projected, "Cell": cell},
        use_peepholes=use_peepholes,
        is_reverse=is_reverse,
        cell_clip=cell_clip,
        proj_clip=proj_clip,
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
        proj_activation=proj_activation,
    )
    return projected, cell


def _gru_parameters(helper: LayerHelper, size: int) -> dict[str, Variable | None]:
    dtype = helper.input_dtype()
    return {
        "Weight": helper.create_parameter(helper.param_attr, [size, 3 * size], dtype),
        "Bias": helper.create_parameter(helper.bias_attr, [1, 3 * size], dtype, is_bias=True),
    }


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """The states of a GRU, `size` wide, over sequences that are three times as wide."""
    helper = LayerHelper("gru", input=input, param_attr=param_attr, bias_attr=bias_attr)
    return helper.emit(
        "gru",
        {"Input": input, "H0": h_0, **_gru_parameters(helper, size)},
        ["Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden"],
        is_reverse=is_reverse,
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=origin_mode,
    )[0]


def _numbered(activation: str) -> int:
    require_among("gru_unit: an activation", activation, ACTIVATIONS)
    return list(ACTIVATIONS).index(activation)


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, Variable, Variable]:
    """One step of a GRU whose input is `size` wide. Returns the next state, the reset state and the gates.

    Unlike Fluid, it uses `activation` and `gate_activation`, which Fluid ignores.
    """
    helper = LayerHelper("gru_unit", input=input, param_attr=param_attr, bias_attr=bias_attr)
    gates, reset, following = helper.emit(
        "gru_unit",
        {"Input": input, "HiddenPrev": hidden, **_gru_parameters(helper, size // 3)},
        ["Gate", "ResetHiddenPrev", "Hidden"],
        activation=_numbered(activation),
        gate_activation=_numbered(gate_activation),
        origin_mode=origin_mode,
    )
    return following, reset, gates


def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: ParamSpec = None,
    bias_attr: ParamSpec = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """One step of an LSTM, with weights for its input too. Returns the next hidden state and cell."""
    helper = LayerHelper("lstm_unit", name=name)
    gates = fc(concat([x_t, hidden_t_prev], 1), 4 * cell_t_prev.shape[-1], param_attr=param_attr, bias_attr=bias_attr)
    cell, hidden = helper.emit("lstm_unit", {"X": gates, "C_prev": cell_t_prev}, ["C", "H"], forget_bias=forget_bias)
    return hidden, cell
