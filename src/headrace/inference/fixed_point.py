"""Shows the compiler which floats of a quantized model hold int8 codes, by casting them there and back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from headrace.inference.trained import Trained
from headrace.ops.quantization import largest_code
from headrace.program.desc import Attribute, AttrType, BlockDesc, OpDesc, ProgramDesc, VarType

_BOTH_WAYS = "fake_quantize_dequantize_"
_ROUNDING = ("fake_quantize_", "fake_channel_wise_quantize_")
_PRODUCTS = ("conv2d", "conv3d", "depthwise_conv2d", "fc", "matmul", "mul")


def with_codes_marked(trained: Trained) -> ProgramDesc:
    """It gives the same results, but that a NaN gets some code."""
    if not any(map(_gives_codes, trained.program.blocks[0].ops)):
        return trained.program
    program = trained.program.copy()
    block = program.blocks[0]
    written = {name for op in block.ops for name in op.output_names()}
    block.ops = [each for op in block.ops for each in _marked(op, block, written, trained)]
    return program


def _bits(op: OpDesc) -> int:
    return int(op.value_of("bit_length", 8))


def _gives_codes(op: OpDesc) -> bool:
    """One that is malformed is left as it is, for its definition to refuse."""
    needed = ("Out", "OutScale") if op.type.startswith(_BOTH_WAYS) else ("Out",)
    has_outputs = all(len(op.outputs.get(slot, ())) == 1 for slot in needed)
    return op.type.startswith(_ROUNDING) and op.value_of("bit_length", 8) in range(1, 9) and has_outputs


def _marked(op: OpDesc, block: BlockDesc, written: set[str], trained: Trained) -> Iterator[OpDesc]:
    if op.type in _PRODUCTS:
        for slot, names in op.inputs.items():
            if len(names) == 1 and names[0] not in written and _holds_codes(names[0], trained):
                op.inputs[slot] = [f"{names[0]}@CODES"]
                yield from _there_and_back(op, names[0], *op.inputs[slot])
    declared = block.vars.get(op.outputs["Out"][0]) if _gives_codes(op) else None
    if declared is None or declared.dtype != VarType.FP32:
        yield op
        return
    out, rounded = declared.name, f"{declared.name}@ROUNDED"
    yield replace(op, type=op.type.replace(_BOTH_WAYS, _ROUNDING[0]), outputs=op.outputs | {"Out": [rounded]})
    yield from _there_and_back(op, rounded, out)
    if op.type.startswith(_BOTH_WAYS):
        inputs, span = {"X": [out], "Scale": op.outputs["OutScale"]}, Attribute(AttrType.FLOAT, largest_code(_bits(op)))
        yield OpDesc("fake_dequantize_max_abs", inputs, {"Out": [out]}, {"max_range": span}, op.origin)


def _holds_codes(name: str, trained: Trained) -> bool:
    """A frozen model's weights are codes, saved as floats unless they were converted to int8."""
    tensor = trained.scope.find(name)
    if tensor is None or tensor.storage is None:
        return False
    values = tensor.storage.array
    return values.dtype in (np.float32, np.int8) and bool((np.clip(np.rint(values), -128, 127) == values).all())


def _there_and_back(op: OpDesc, source: str, result: str) -> Iterator[OpDesc]:
    codes = f"{result}@INT8"
    for x, out, *types in ((source, codes, VarType.FP32, VarType.INT8), (codes, result, VarType.INT8, VarType.FP32)):
        attrs = {name: Attribute(AttrType.INT, int(each)) for name, each in zip(("in_dtype", "out_dtype"), types)}
        yield OpDesc("cast", {"X": [x]}, {"Out": [out]}, attrs, op.origin)
