"""Printing a tensor, or its gradient, as a step runs."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

from headrace import graph as g
from headrace.graph.core import Array
from headrace.ops.control.define import program_operator
from headrace.ops.control.frames import Call
from headrace.ops.control.items import levels_of, rows_of
from headrace.ops.registry import make_attribute
from headrace.ops.values import Held
from headrace.program.desc import OpDesc

_TYPE_LETTERS = {"float32": "f", "float64": "d", "int32": "i", "int64": "l", "bool": "b", "uint8": "h", "int8": "a"}

_times_printed: Counter[tuple[str, str]] = Counter()


@program_operator("In -> Out", type="print", reads="In", has_effects=True)
def print_(
    call: Call,
    *,
    first_n: int = -1,
    message: str = "",
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "BOTH",
    is_forward: bool = True,
) -> dict[str, Held]:
    g.require(print_phase in ("FORWARD", "BACKWARD", "BOTH"), f"there is no print_phase called {print_phase!r}")
    x = call.tensor("In")
    out: dict[str, Held] = dict.fromkeys(call.op.output_names(), x)
    if print_phase == ("BACKWARD" if is_forward else "FORWARD"):
        return out
    call.call_in_order(
        _print,
        [rows_of(x), *(levels_of(x) if print_tensor_lod else ())],
        identity=(str(call.op.output_names()), message),
        first_n=first_n,
        summarize=summarize,
        name=call.input("In") if print_tensor_name else "",
        shows=(print_tensor_shape, print_tensor_type),
    )
    return out


@print_.gradient_ops
def _print_gradient(op: OpDesc, gradient_of: Callable[[str], str]) -> list[OpDesc]:
    inputs, outputs = ([*map(gradient_of, names)] for names in (op.outputs["Out"], op.inputs["In"]))
    attrs = op.attrs | {"is_forward": make_attribute(op.type, "is_forward", False)}
    return [OpDesc(op.type, {"In": inputs}, {"Out": outputs}, attrs, op.origin)]


@g.host_function
def _print(
    token: Array,
    x: Array,
    *levels: Array,
    identity: tuple[str, str],
    first_n: int,
    summarize: int,
    name: str,
    shows: tuple[bool, bool],
) -> list[Array]:
    """In Fluid's format, which people's scripts search their logs for."""
    _times_printed[identity] += 1
    if 0 < first_n < _times_printed[identity]:
        return [token]
    elements = x.ravel()[: None if summarize < 0 else summarize].tolist()
    offsets = "".join(f"[ {_listed(level.tolist())} ]" for level in levels)
    lines = {
        f"{time.time():.0f}\t{identity[1]}\tThe place is:CPUPlace": True,
        f"Tensor[{name}]": bool(name),
        f"\tshape: [{_listed(x.shape)}]": shows[0],
        f"\tdtype: {_TYPE_LETTERS.get(x.dtype.name, x.dtype.name)}": shows[1],
        f"\tLoD: [{offsets}]": bool(levels),
        f"\tdata: {_listed(elements)}": True,
    }
    print(*(line for line, is_shown in lines.items() if is_shown), sep="\n", flush=True)
    return [token]


def _listed(numbers: Iterable[float]) -> str:
    return "".join(f"{number:g}," if isinstance(number, float) else f"{number:d}," for number in numbers)
