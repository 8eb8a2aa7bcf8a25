"""The files of a library for an OpenCL device."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from headrace.backends.c import print_kernel
from headrace.backends.c.plain import PLAIN
from headrace.backends.opencl.dialect import OPENCL, SINGLE_ITEM
from headrace.compiler.host import compiling
from headrace.conversion.destination import require_unused
from headrace.deploying.c_files import Api, Written, filled, write_library
from headrace.deploying.model import exportable
from headrace.deploying.opencl.tables import Tables
from headrace.deploying.packing import Packer
from headrace.deploying.shapes import Levels, Shapes
from headrace.kernels.target import TARGETS, Gpu

_PHONE = Gpu(64, 2048, has_float64=False, is_elsewhere=True)
"""Every Mali can run 64 items in a group, however many registers they use."""
_FPGA = Gpu(1, 1, lanes=8, has_float64=False, is_elsewhere=True)
_PACKING = replace(TARGETS["sse2"], dot=None, winograd=False)
"""The same on every machine, so that the weights are too."""
_PARAMETER_BYTES = 1024
"""The least CL_DEVICE_MAX_PARAMETER_SIZE in OpenCL 1.2. PoCL does not enforce it, so no trial there would tell."""


def export(
    paths: Sequence[Path], folder: Path, name: str | None, shapes: Shapes, levels: Levels, is_half: bool, is_fpga: bool
) -> Written:
    """Raises ProgramError, and then has written nothing."""
    require_unused(folder)
    gpu, dialect = (_FPGA, SINGLE_ITEM) if is_fpga else (_PHONE, OPENCL)
    gpu = replace(gpu, stores_half=is_half)
    packer = Packer(replace(_PACKING, gpu=gpu), lambda x: print_kernel(x, dialect if x.items else PLAIN))
    with compiling:
        model = exportable(paths, name, shapes, levels=levels)
        plans = [packer.pack(variant) for variant in model.variants]
    name, weights = model.interface.name, packer.weights.file()
    tables = Tables(model.interface, packer, plans, weights)
    if tables.parameter_bytes > _PARAMETER_BYTES:
        note = (
            f"an operator has so many tensors that its kernel takes {tables.parameter_bytes:,} bytes of parameters. "
            f"A device may refuse more than {_PARAMETER_BYTES:,}: see its CL_DEVICE_MAX_PARAMETER_SIZE"
        )
        model = replace(model, notes=[*model.notes, note])

    description = ("an FPGA, through OpenCL" if is_fpga else "OpenCL 1.2") + ", in half precision" * is_half
    fields = {
        "includes": filled("opencl/includes.h", {}),
        "program": f"{name}.{'bin' if is_fpga else 'cl'}",
        "program_is": f"what your toolchain has compiled from {name}.cl" if is_fpga else f"the text of {name}.cl",
    }
    common = {"name": name, "description": description}
    files = {
        f"{name}.cl": dialect.prelude + tables.device_text(),
        f"{name}_host.c": filled("opencl/host.c", common),
        f"{name}_plan.h": filled("opencl/plan.h", common | tables.fields() | {"is_fpga": str(int(is_fpga))}),
    }
    encoded = {each: text.encode() for each, text in files.items()}
    return write_library(folder, model, Api("opencl", description, fields), encoded | {f"{name}.weights": weights})
