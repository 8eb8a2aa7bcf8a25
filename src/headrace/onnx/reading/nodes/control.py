"""If, Loop and Scan, as blocks. Results leave a block by being assigned to variables outside it."""

from collections.abc import Callable, Sequence

from headrace import graph as g
from headrace.errors import OperandError
from headrace.graph import require
from headrace.onnx.reading import arithmetic as a
from headrace.onnx.reading import shaping as s
from headrace.onnx.reading.building import builder, emit
from headrace.onnx.reading.converters import Body, Held, converts
from headrace.onnx.reading.nodes.indexing import gather
from headrace.onnx.reading.tensors import Tensor, constant
from headrace.program.desc import BlockDesc, VarDesc, VarType
from headrace.program.nesting import outer_reads, outer_writes
from headrace.sizes import Shape

Pass = Callable[[Tensor, list[Tensor]], list[Tensor]]
"""From the number of a pass and the carried values, to whether to go on, their next values, and what is stacked."""


def _tensors(held: Sequence[Held]) -> list[Tensor]:
    found = [each for each in held if isinstance(each, Tensor)]
    require(len(found) == len(held), "a sequence or optional value cannot pass through a loop, or a branch that varies")
    return found


def _assign(x: Tensor, name: str) -> None:
    builder().append("assign", {"X": [builder().name_of(x)]}, {"Out": [name]})


def _copy(x: Tensor, shape: Shape) -> Tensor:
    """A variable of the present block, of which nothing is known but that shape."""
    copy = builder().variable(shape, x.dtype)
    _assign(x, copy.name)
    return copy


def _declare(kind: VarType) -> str:
    name = builder().new_name()
    builder().block.vars[name] = VarDesc(name, kind)
    return name


def _either_shape(x: Tensor, y: Tensor) -> Shape:
    require((x.rank, x.dtype) == (y.rank, y.dtype), f"gives {x} at one time and {y} at another, which is not supported")
    return tuple(size if size == other else builder().new_size() for size, other in zip(x.shape, y.shape))


@converts("If")
def branch(condition: Tensor, *, then_branch: Body, else_branch: Body) -> tuple[Held, ...]:
    if condition.array is not None:
        return tuple((then_branch if condition.array.item() else else_branch).run([]))
    names, results = [builder().new_name() for _ in range(then_branch.outputs)], []
    for flag, body in ((condition, then_branch), (a.negation(condition), else_branch)):
        with builder().nested() as block:
            results.append(_tensors(body.run([])))
            for x, name in zip(results[-1], names, strict=True):
                _assign(x, name)
        inputs = {"Cond": [flag.name], "Input": outer_reads(block)}
        outputs = {"Out": list(names), "Scope": [_declare(VarType.STEP_SCOPES)]}
        builder().append("conditional_block", inputs, outputs, sub_block=block.idx, is_scalar_condition=True)
    return tuple(builder().variable(_either_shape(x, y), x.dtype, name) for x, y, name in zip(*results, names))


def _traced(step: Pass, number: Tensor, carried: list[Tensor]) -> tuple[BlockDesc, list[Shape], list[Tensor]]:
    """The block is made again for as long as that shows more of the carried sizes to vary."""
    shapes = [x.shape for x in carried]
    varying: set[tuple[int, int]] = set()
    while True:
        with builder().nested() as block:
            given = list(map(_copy, carried, shapes))
            results = step(number, given)
        wider = list(map(_either_shape, given, results[1:]))
        changed = {
            (at, axis) for at, new in enumerate(wider) for axis in range(len(new)) if new[axis] != shapes[at][axis]
        }
        if changed <= varying:
            return block, wider, results
        shapes, varying = wider, varying | changed


def _repeat(step: Pass, count: Tensor | None, condition: Tensor | None, first: Sequence[Tensor]) -> list[Tensor]:
    """The last carried values, and the stacks. Without a `condition` to begin with, that of a pass is ignored."""
    current = builder()

    def goes_on(number: Tensor, flag: Tensor) -> Tensor:
        tests = [a.less(number, s.scalar(count))] if count else []
        tests += [s.scalar(flag)] if condition or not count else []
        return a.both(*tests) if len(tests) > 1 else tests[0]

    zero = constant(0, g.INT64)
    number, flag = _copy(zero, ()), _copy(goes_on(zero, condition or constant(True)), ())
    carried = [_copy(x, x.shape) for x in first]
    block, shapes, (proceed, *results) = _traced(step, number, carried)
    require(len(results) >= len(carried), f"its graph gives {len(results)} values for the {len(carried)} it carries")
    stacked = {_declare(VarType.LOD_TENSOR_ARRAY): x for x in results[len(carried) :]}
    with current.inside(block):
        for array, x in stacked.items():
            row = s.unsqueeze(x, [0])
            current.append("write_to_array", {"X": [current.name_of(row)], "I": [number.name]}, {"Out": [array]})
        following = a.add(number, 1)
        for x, variable in zip(
            [goes_on(following, proceed), *results[: len(carried)], following], [flag, *carried, number]
        ):
            _assign(x, variable.name)
    inputs = {"X": outer_reads(block), "Condition": [flag.name]}
    outputs = {"Out": outer_writes(block), "StepScopes": [_declare(VarType.STEP_SCOPES)]}
    current.append("while", inputs, outputs, sub_block=block.idx, is_test=True)
    return [current.variable(shape, x.dtype, x.name) for x, shape in zip(carried, shapes)] + [
        _joined(array, x) for array, x in stacked.items()
    ]


def _joined(array: str, entry: Tensor) -> Tensor:
    shape = [size if isinstance(size, int) else builder().new_size() for size in (None, *entry.shape)]
    out, sizes = builder().variable(tuple(shape), entry.dtype), builder().variable(tuple(shape[:1]), g.INT32)
    builder().append("tensor_array_to_tensor", {"X": [array]}, {"Out": [out.name], "OutIndex": [sizes.name]})
    return out


@converts("Loop", takes_sequences=True)
def loop(count: Tensor | None = None, condition: Tensor | None = None, *first: Held, body: Body) -> tuple[Tensor, ...]:
    if not (count or condition):
        raise OperandError("it has neither a count nor a condition, and would never end")

    def step(number: Tensor, carried: list[Tensor]) -> list[Tensor]:
        return _tensors(body.run([_copy(number, ()), constant(True), *carried]))

    return tuple(_repeat(step, count, condition, _tensors(first)))


def _in_order(x: Tensor, backwards: int) -> Tensor:
    return emit("reverse", x, axis=[0]) if backwards else x


@converts("Scan")
def scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    version: int,
) -> tuple[Tensor, ...]:
    require(version > 8, "its form in opset 8 is not supported")
    require(0 < num_scan_inputs <= len(inputs), f"cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    first, zeros = inputs[:-num_scan_inputs], [0] * (len(inputs) + body.outputs)
    ways = zip(inputs[len(first) :], scan_input_axes or zeros, scan_input_directions or zeros)
    scanned = [_in_order(s.move_axis(x, axis, 0), backwards) for x, axis, backwards in ways]

    def step(number: Tensor, carried: list[Tensor]) -> list[Tensor]:
        return [constant(True), *_tensors(body.run([*carried, *(gather(x, number) for x in scanned)]))]

    results = _repeat(step, s.vector([s.extent(scanned[0], 0)]), None, first)
    ways = zip(results[len(first) :], scan_output_axes or zeros, scan_output_directions or zeros)
    return *results[: len(first)], *(s.move_axis(_in_order(x, backwards), 0, axis) for x, axis, backwards in ways)
