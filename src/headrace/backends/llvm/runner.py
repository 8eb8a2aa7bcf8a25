"""The text of the native runner for a processor."""

from pathlib import Path

from headrace.backends.llvm.machine import Machine
from headrace.runtime.plan import WALK, Header

SYMBOLS = ("headrace_run", "headrace_open_pool", "headrace_add_worker", WALK)

_LOG = f"""
define private ptr @log_of(ptr %frame) nounwind alwaysinline {{
  %place = getelementptr i64, ptr %frame, i64 {Header.LOG.value}
  %log = load ptr, ptr %place
  ret ptr %log
}}
"""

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

_AARCH64 = f"""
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

_ARMV7 = f"""
declare void @llvm.arm.hint(i32)
declare i32 @llvm.arm.get.fpscr()
declare void @llvm.arm.set.fpscr(i32)

define private void @relax() nounwind {{
  call void @llvm.arm.hint(i32 1)  ; yield
  ret void
}}

define private void @restore_float_mode(i64 %mode) nounwind {{
  %narrow = trunc i64 %mode to i32
  call void @llvm.arm.set.fpscr(i32 %narrow)
  ret void
}}

define private i64 @flush_denormals() nounwind {{
  %narrow = call i32 @llvm.arm.get.fpscr()
  call void @restore_float_mode(i64 {1 << 24})  ; NEON always flushes and rounds to nearest, and now scalars do too
  %mode = zext i32 %narrow to i64
  ret i64 %mode
}}
"""

_LINUX = """
declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, SIZE_T, ptr)
declare i32 @sched_setaffinity(i32, SIZE_T, ptr)

define private i32 @current_core() nounwind {
  %core = call i32 @sched_getcpu()
  ret i32 %core
}

; Rules the core out for a moment, which moves the thread. It is never left pinned.
define private void @leave_core(i32 %core) nounwind {
entry:
  %allowed = alloca [128 x i8], align 8
  %error = call i32 @sched_getaffinity(i32 0, SIZE_T 128, ptr %allowed)
  %known = icmp eq i32 %error, 0
  %listed = icmp ult i32 %core, 1024
  %possible = and i1 %known, %listed
  br i1 %possible, label %move, label %done
move:
  %byte = lshr i32 %core, 3
  %place = getelementptr i8, ptr %allowed, i32 %byte
  %bits = load i8, ptr %place
  %narrow = trunc i32 %core to i8
  %shift = and i8 %narrow, 7
  %bit = shl i8 1, %shift
  %others = xor i8 %bit, -1
  %without = and i8 %bits, %others
  store i8 %without, ptr %place
  call i32 @sched_setaffinity(i32 0, SIZE_T 128, ptr %allowed)
  store i8 %bits, ptr %place
  call i32 @sched_setaffinity(i32 0, SIZE_T 128, ptr %allowed)
  br label %done
done:
  ret void
}
"""

_OTHER_SYSTEMS = """
define private i32 @current_core() nounwind {
  ret i32 0
}

define private void @leave_core(i32 %core) nounwind {
  ret void
}
"""


def processor_text(machine: Machine) -> str:
    """Defines `i64 @flush_denormals()`, which gives the old mode, `@restore_float_mode(i64)` and `@relax()`."""
    return _X86 if machine.is_x86 else _AARCH64 if machine.address_bits == 64 else _ARMV7


def runner_text(machine: Machine) -> str:
    common = Path(__file__).with_name("runner.ll").read_text("utf-8") + _LOG
    system = _LINUX.replace("SIZE_T", f"i{machine.address_bits}") if "linux" in machine.triple else _OTHER_SYSTEMS
    return common + processor_text(machine) + system
