"""The text of the native runner for a processor."""

from pathlib import Path

from headrace.backends.llvm.machine import Machine

SYMBOLS = ("headrace_run", "headrace_open_pool", "headrace_add_worker")

_X86 = f"""
declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define private void @relax() nounwind {{
  call void @llvm.x86.sse2.pause()
  ret void
}}

define private void @restore_float_mode(i64 %mode) nounwind {{
  %place = alloca i64
  store i64 %mode, ptr %place
  call void @llvm.x86.sse.ldmxcsr(ptr %place)
  ret void
}}

define private i64 @flush_denormals() nounwind {{
  %place = alloca i64
  store i64 0, ptr %place
  call void @llvm.x86.sse.stmxcsr(ptr %place)
  %mode = load i64, ptr %place
  call void @restore_float_mode(i64 {0x9FC0})  ; flush to zero, round to nearest, trap nothing
  ret i64 %mode
}}
"""

_ARM = f"""
declare void @llvm.aarch64.isb(i32)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

define private void @relax() nounwind {{
  call void @llvm.aarch64.isb(i32 15)  ; `yield` would take no time on most cores
  ret void
}}

define private void @restore_float_mode(i64 %mode) nounwind {{
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}}

define private i64 @flush_denormals() nounwind {{
  %mode = call i64 @llvm.aarch64.get.fpcr()
  call void @restore_float_mode(i64 {1 << 24})  ; flush to zero, round to nearest, trap nothing
  ret i64 %mode
}}
"""


def runner_text(machine: Machine) -> str:
    return Path(__file__).with_name("runner.ll").read_text("utf-8") + (_X86 if machine.is_x86 else _ARM)
