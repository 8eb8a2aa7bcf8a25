"""The fake quantization whose scale is the largest of recent steps. It updates an output that it has no input for."""

from headrace import graph as g
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call, as_tensor
from headrace.ops.control.items import rows_of
from headrace.ops.quantization import largest_magnitude, one_element, quantized
from headrace.ops.values import Held, with_tensor


@program_operator("X InScale Iter? -> Out OutScale OutScales?", reads="X InScale Iter OutScales")
def fake_quantize_range_abs_max(
    call: Call, *, window_size: int = 10000, bit_length: int = 8, is_test: bool = False
) -> dict[str, Held]:
    x, scale, state = call.tensor("X"), one_element(rows_of(call.tensor("InScale"))), dict[str, Held]()
    if not is_test:
        name, step = call.output("OutScales"), one_element(rows_of(call.tensor("Iter")), "step")
        window, latest = rows_of(as_tensor(name, call.frame.values[name])), largest_magnitude(rows_of(x))
        g.require(window_size > 0 and window.shape == (window_size,), f"{name} must hold {window_size} scales")
        places = g.iota(window.shape, 0)
        is_replaced = g.equal(places, g.fmod(step, window_size))
        forgotten = largest_magnitude(g.where(is_replaced, window, 0))
        window = g.where(is_replaced, latest, window)
        remaining = largest_magnitude(g.where(places < step, window, 0))
        scale = g.where(scale < latest, latest, g.where(g.absolute(forgotten - scale) < 1e-6, remaining, scale))
        state[name] = window
    out = with_tensor(x, quantized(rows_of(x), scale, bit_length))
    return state | {call.output("Out"): out, call.output("OutScale"): scale}
