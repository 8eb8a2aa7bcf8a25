"""The two objects of an exported library: its kernels, and the functions that C calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

import llvmlite.binding as llvm

from headrace.backends.entries import Call, Entries
from headrace.backends.llvm.machine import Machine, compile_object, instruction_sets, portable_machine
from headrace.backends.llvm.memory import ZEROS
from headrace.backends.llvm.printer import ENTRY, print_kernel
from headrace.backends.llvm.runner import processor_text
from headrace.backends.llvm.support import support_text
from headrace.runtime.plan import Header

WALK_NUMBER = -1
"""In a launch, in place of a kernel's number."""

_FUNCTIONS = "load", "arena_size", "run", "message"
_PARAMETERS = "ptr %arguments, i64 %task, ptr %scratch"
_NUL = r"\00"


@dataclass(frozen=True)
class Contents:
    name: str
    entries: Entries
    code: Sequence[int]
    """Plans as `runtime.plan.encode` gives them, with the numbers of kernels for their addresses."""
    frame_length: int
    scratch_bytes: int
    messages: Sequence[str]
    """By status, and last for any other number."""


def kernels_object(name: str, texts: Sequence[str], machine: Machine) -> tuple[bytes, list[str]]:
    """Also gives its symbol: one function, which calls a kernel by its number. A table would need relocating."""
    numbers = range(len(texts))
    dispatcher = [
        *(f"declare i32 @kernel{number}(ptr, i64, ptr)" for number in numbers),
        f"define hidden i32 @{name}_kernel(i32 %number, {_PARAMETERS}) nounwind {{",
        f"  switch i32 %number, label %none [{' '.join(f'i32 {n}, label %call{n}' for n in numbers)}]",
        *(f"call{n}:\n  %status{n} = call i32 @kernel{n}({_PARAMETERS})\n  ret i32 %status{n}" for n in numbers),
        "none:\n  ret i32 1\n}",
    ]
    kernels = {f"kernel{number}": text for number, text in enumerate(texts)}
    return compile_object(_linked("\n".join(dispatcher), kernels), machine), [f"{name}_kernel"]


def interface_object(contents: Contents, machine: Machine, instruction_set: str) -> tuple[bytes, list[str]]:
    """Also gives its symbols. It runs on any processor of the architecture, so that it can refuse one."""
    name, width = contents.name, max(map(len, contents.messages)) + 1
    messages = (f'[{width} x i8] c"{each}{(width - len(each)) * _NUL}"' for each in contents.messages)
    entries = contents.entries._asdict()
    fields = {each.name: each.value for each in (Header.FRAME, Header.SCRATCH, *Call)} | {
        "name": name,
        "call_words": len(Call),
        "all_bytes": 8 * (len(Call) + contents.frame_length),
        "scratch_bytes": contents.scratch_bytes,
        "walk_number": WALK_NUMBER,
        "message_bytes": width,
        "last_message": len(contents.messages) - 1,
    }
    parts = [
        Template(Path(__file__).with_name("library.ll").read_text("utf-8")).substitute(fields),
        processor_text(machine),
        support_text(machine, instruction_set),
        f"@messages = private constant [{len(contents.messages)} x [{width} x i8]] [{', '.join(messages)}]",
        _table("code", contents.code),
        *(_table(f"{each}.slots", [len(entry.slots), *entry.slots]) for each, entry in entries.items()),
        *(f"declare i32 @{each}(ptr, i64, ptr)" for each in entries),
    ]
    text = _linked("\n".join(parts), {each: print_kernel(entry.kernel) for each, entry in entries.items()})
    plainest = portable_machine(machine.triple, instruction_sets(machine.triple)[-1])
    return compile_object(text, plainest), [f"{name}_{each}" for each in _FUNCTIONS]


def _table(name: str, words: Sequence[int]) -> str:
    return f"@{name} = private constant [{len(words)} x i32] [{', '.join(f'i32 {word}' for word in words)}]"


def _linked(main: str, kernels: dict[str, str]) -> str:
    """One module, outside which the kernels cannot be seen."""
    module = llvm.parse_assembly(f"{main}\n{ZEROS.replace('private ', '')}")
    for symbol, text in kernels.items():
        module.link_in(llvm.parse_assembly(text.replace(ENTRY, symbol).replace(ZEROS, "@zeros = external constant i8")))
    for symbol in kernels:
        module.get_function(symbol).linkage = "internal"
    module.get_global_variable("zeros").linkage = "internal"
    return str(module)
