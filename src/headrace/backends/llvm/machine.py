"""From LLVM text to objects, and from objects to callable code."""

import ctypes
import itertools
import platform
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

VERSION = llvmlite.__version__

_AVX512 = ("avx512f", "avx512vl", "avx512dq", "avx512bw", "avx2", "fma")
_AVX2 = ("avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe")
_X86_FEATURES = {
    "avx512-vnni": (*_AVX512, "avx512vnni"),
    "avx512": _AVX512,
    "avx2-vnni": (*_AVX2, "avxvnni"),
    "avx2": _AVX2,
    "sse2": (),
}
_FEATURES: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": _X86_FEATURES,
    "aarch64": {"neon-dot": ("neon", "dotprod"), "neon": ("neon",)},
    "armv7": {"armv7": ("neon", "use-misched")},  # the older scheduler spills the sums of a tile
}
_LINUXES = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "armv7-unknown-linux-gnueabihf"
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20

_lock = threading.RLock()
"""A target machine compiles one module at a time."""


@dataclass(frozen=True)
class Machine:
    triple: str
    cpu: str
    features: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def address_bits(self) -> int:
        return 32 if self.triple.startswith("armv7") else 64


@cache
def host_targets() -> tuple[str, ...]:
    """The targets that this processor can run, best first."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        # LLVM does not ask the system about this one.
        has_dot = sys.platform == "darwin" or (
            sys.platform == "linux" and ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP
        )
        return ("neon-dot", "neon") if has_dot else ("neon",)
    present = llvm.get_host_cpu_features()
    return tuple(name for name, needed in _X86_FEATURES.items() if all(present.get(each) for each in needed))


def instruction_sets(triple: str) -> tuple[str, ...]:
    """The targets of that architecture, best first."""
    return tuple(_FEATURES[triple.split("-")[0].replace("arm64", "aarch64")])


def portable_machine(triple: str, target: str) -> Machine:
    """Any processor that has the target."""
    # LLVM's plain model of x86 predates fused multiply-add, and spills a tile that fills the registers.
    cpu = "generic" if target not in _X86_FEATURES else "x86-64" if target == "sse2" else "x86-64-v3"
    return Machine(triple, cpu, _switched_on(target))


def machine_for(target: str) -> Machine:
    """This very processor for the best target that it has, and otherwise any that has the target."""
    own = llvm.get_process_triple()
    if target == host_targets()[0]:
        features = [llvm.get_host_cpu_features().flatten(), "" if target in _X86_FEATURES else _switched_on(target)]
        return Machine(own, llvm.get_host_cpu_name(), ",".join(filter(None, features)))
    return portable_machine(next(each for each in (own, *_LINUXES) if target in instruction_sets(each)), target)


def _switched_on(target: str) -> str:
    features = [feature for sets in _FEATURES.values() for feature in sets.get(target, ())]
    if "avx512f" in features and llvm.llvm_version_info[0] < 22:
        features.append("evex512")  # without which it has only the vectors of 256 bits
    return ",".join(f"+{feature}" for feature in features)


@cache
def _target_machine(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(machine.cpu, machine.features, opt=2, reloc="pic", codemodel="small")


def _prepared(text: str, machine: Machine) -> Any:
    """The code is already scheduled, so it only needs its variables in registers."""
    target_machine = _target_machine(machine)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(target_machine.target_data)
    module.verify()  # the code generator would abort the process instead
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    if machine.address_bits == 32:
        passes.add_dead_code_elimination_pass()  # the 64-bit forms of addresses
    passes.run(module, llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options()))
    return module


def compile_object(text: str, machine: Machine) -> bytes:
    with _lock:
        return bytes(_target_machine(machine).emit_object(_prepared(text, machine)))


def assembly(text: str, machine: Machine) -> str:
    with _lock:
        return str(_target_machine(machine).emit_assembly(_prepared(text, machine)))


@cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The older linker maps an object's code and data apart, and aborts if they are not within 2 GB of each other.
    return llvm.create_lljit_compiler(use_jit_link=True)


_library_numbers = itertools.count()


class Library:
    """Loaded objects. Their code stays mapped for as long as this lives."""

    def __init__(self, objects: Iterable[bytes], symbols: Sequence[str]) -> None:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        for symbol in symbols:
            builder.export_symbol(symbol)
        with _lock:
            self._linked = builder.link(_engine(), f"headrace{next(_library_numbers)}")
        self.addresses: dict[str, int] = {symbol: self._linked[symbol] for symbol in symbols}
