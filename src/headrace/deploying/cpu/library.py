"""The files of a library for a processor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from headrace.backends.llvm import library
from headrace.backends.llvm.machine import Machine
from headrace.backends.llvm.printer import print_kernel
from headrace.backends.llvm.triples import resolve_triple
from headrace.compiler.host import MOST_THREADS, backend, compiling
from headrace.conversion.destination import require_unused
from headrace.deploying.c_files import Api, Written, write_library
from headrace.deploying.cpu.archives import Member, darwin_archive, gnu_archive
from headrace.deploying.cpu.linking import c_compiler, shared_library
from headrace.deploying.entries import EntryWriter
from headrace.deploying.interface import MESSAGES, UNKNOWN_STATUS, Status
from headrace.deploying.model import Exportable, exportable
from headrace.deploying.packing import Packer
from headrace.deploying.shapes import Levels, Shapes
from headrace.deploying.weights import header_of
from headrace.errors import ProgramError
from headrace.kernels.statements import Kernel
from headrace.kernels.target import Target
from headrace.runtime.plan import WALK, encode
from headrace.runtime.scope import ALIGNMENT
from headrace.sizes import fixed, round_up


@dataclass(frozen=True)
class Options:
    triple: str
    isa: str | None
    threads: int
    """How many the work is split for."""
    is_shared: bool


def export(
    paths: Sequence[Path], folder: Path, name: str | None, shapes: Shapes, levels: Levels, options: Options
) -> Written:
    """Raises ProgramError, and then has written nothing."""
    target, machine = resolve_triple(options.triple, options.isa)
    is_apple = "apple" in machine.triple
    if not 1 <= options.threads <= MOST_THREADS:
        raise ProgramError(f"--threads must be from 1 to {MOST_THREADS}, got {options.threads}")
    if options.is_shared and is_apple:
        raise ProgramError("--shared is not for iOS, where an app links the static library")
    compiler = c_compiler() if options.is_shared else None
    require_unused(folder)

    with compiling:
        model = exportable(paths, name, shapes, frees_sizes=options.is_shared, levels=levels)
        target = replace(target, threads=options.threads, winograd=backend().target.winograd)
        members, weights = _compiled(model, target, machine)
    name, description = model.interface.name, f"{machine.triple} with {target.name}"
    file_name = f"lib{name}.{'a' if compiler is None else 'so'}"
    if compiler is None:
        code = (darwin_archive if is_apple else gnu_archive)(members)
    else:
        code = shared_library(compiler, file_name, members, machine.triple)
    fields = {"library": file_name, "kind": "STATIC" if compiler is None else "SHARED", "includes": ""}
    api = Api("cpu", description, fields)
    return write_library(folder, model, api, {file_name: code, f"{name}.weights": weights})


def _compiled(model: Exportable, target: Target, machine: Machine) -> tuple[list[Member], bytes]:
    packer, name = Packer(target, print_kernel), model.interface.name
    plans = [packer.pack(variant) for variant in model.variants]
    weights = packer.weights.file()
    used = list(dict.fromkeys(x.kernel for packed in plans for x in packed.launches if x.kernel != WALK))
    # The kernels that packed the weights are left out. Their launches stay, since jumps count positions, but never run.
    numbers = dict.fromkeys(packer.kernels, 0) | {x: at for at, x in enumerate(used)} | {WALK: library.WALK_NUMBER}
    codes = [[word for words in encode(packed.plan.code, numbers) for word in words] for packed in plans]
    starts = list(accumulate(map(len, codes), initial=0))
    scratch = max((_scratch_bytes(packer.kernels[each]) for each in used), default=0)
    writer = EntryWriter(model.interface, plans, starts, header_of(weights), scratch, machine.address_bits)
    contents = library.Contents(
        name,
        writer.entries(),
        [word for code in codes for word in code],
        max(packed.plan.frame_length for packed in plans),
        scratch,
        [*(MESSAGES[status] for status in Status), UNKNOWN_STATUS],
    )
    interface = library.interface_object(contents, machine, target.name)
    kernels = library.kernels_object(name, [packer.texts[each] for each in used], machine)
    return [Member("interface.o", *interface), Member("kernels.o", *kernels)], weights


def _scratch_bytes(kernel: Kernel) -> int:
    return sum(fixed(round_up(buffer.bytes, ALIGNMENT)) for buffer in kernel.scratch)
