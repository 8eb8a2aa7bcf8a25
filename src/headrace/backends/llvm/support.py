"""`i1 @is_supported()`, with which an exported library asks whether the processor has its instruction set."""

from headrace.backends.llvm.machine import Machine

_EAX, _EBX, _ECX = range(3)
_CPUID = {
    "sse3": (1, 0, _ECX, 0),
    "ssse3": (1, 0, _ECX, 9),
    "fma": (1, 0, _ECX, 12),
    "sse4.1": (1, 0, _ECX, 19),
    "sse4.2": (1, 0, _ECX, 20),
    "movbe": (1, 0, _ECX, 22),
    "popcnt": (1, 0, _ECX, 23),
    "osxsave": (1, 0, _ECX, 27),
    "avx": (1, 0, _ECX, 28),
    "f16c": (1, 0, _ECX, 29),
    "bmi": (7, 0, _EBX, 3),
    "avx2": (7, 0, _EBX, 5),
    "bmi2": (7, 0, _EBX, 8),
    "lzcnt": (0x80000001, 0, _ECX, 5),
    "avx512f": (7, 0, _EBX, 16),
    "avx512dq": (7, 0, _EBX, 17),
    "avx512bw": (7, 0, _EBX, 30),
    "avx512vl": (7, 0, _EBX, 31),
    "avx512vnni": (7, 0, _ECX, 11),
    "avxvnni": (7, 1, _EAX, 4),
}
"""The leaf, subleaf, register and bit."""
_IN_LEVEL_3 = [each for each in _CPUID if not each.startswith(("avx512", "avxvnni"))]
_SAVES_AVX, _SAVES_AVX512 = 0x06, 0xE6

# Written as bytes, since llvmlite can assemble only for the machine that it runs on, which may be an ARM.
_ASK_CPUID = bytes.fromhex(
    "53 4989d0 89f8 89f1"  # push rbx; r8 = rdx; eax = edi; ecx = esi
    "0fa2"  # cpuid
    "418900 41895804 41894808"  # r8[0], r8[1], r8[2] = eax, ebx, ecx
    "5b c3"  # pop rbx; ret
)
_ASK_SAVED_STATE = bytes.fromhex("31c9 0f01d0 c3")  # ecx = 0; xgetbv; ret

_HWCAPS = {"neon-dot": 1 << 20, "armv7": 1 << 12}
_AT_HWCAP = 16

_APPLE_DOT = """
@feature = private constant [29 x i8] c"hw.optional.arm.FEAT_DotProd\\00"
declare i32 @sysctlbyname(ptr, ptr, ptr, ptr, i64)

define private i1 @is_supported() nounwind {
  %answer = alloca i32
  %bytes = alloca i64
  store i32 1, ptr %answer  ; a system that does not know the question leaves this
  store i64 4, ptr %bytes
  call i32 @sysctlbyname(ptr @feature, ptr %answer, ptr %bytes, ptr null, i64 0)
  %has = load i32, ptr %answer
  %result = icmp ne i32 %has, 0
  ret i1 %result
}
"""


def support_text(machine: Machine, instruction_set: str) -> str:
    if machine.is_x86 and machine.features:
        return _x86([each.removeprefix("+") for each in machine.features.split(",")])
    if instruction_set not in _HWCAPS:
        return "define private i1 @is_supported() nounwind {\n  ret i1 true\n}"
    if "apple" in machine.triple:
        return _APPLE_DOT
    long = f"i{machine.address_bits}"
    return f"""
declare {long} @getauxval({long})

define private i1 @is_supported() nounwind {{
  %all = call {long} @getauxval({long} {_AT_HWCAP})
  %wanted = and {long} %all, {_HWCAPS[instruction_set]}
  %result = icmp ne {long} %wanted, 0
  ret i1 %result
}}
"""


def _in_bytes(signature: str, code: bytes) -> str:
    spelled = "".join(f"\\{byte:02X}" for byte in code)
    prologue = f'prologue [{len(code)} x i8] c"{spelled}"'
    return f"define private {signature} naked noinline nounwind {prologue} {{\n  ret i32 undef\n}}"


def _x86(features: list[str]) -> str:
    """Each question is asked only if the earlier answers show that it may be. A system must also save the registers."""
    masks: dict[tuple[int, int, int], int] = {}
    for leaf, subleaf, register, bit in (_CPUID[each] for each in (*_IN_LEVEL_3, *features)):
        masks[leaf, subleaf, register] = masks.get((leaf, subleaf, register), 0) | 1 << bit
    asking = [
        (
            f"call i32 @cpuid(i32 {leaf}, i32 {subleaf}, ptr %registers)\n"
            f"  %found# = call i32 @word(ptr %registers, i32 {at})",
            mask,
        )
        for (leaf, subleaf, at), mask in masks.items()
    ]
    asking.append(("%found# = call i32 @saved_state()", _SAVES_AVX512 if "avx512f" in features else _SAVES_AVX))
    steps = (
        f"""  {question}
  %wanted# = and i32 %found#, {mask}
  %has# = icmp eq i32 %wanted#, {mask}
  br i1 %has#, label %passed#, label %lacking
passed#:""".replace("#", str(number))
        for number, (question, mask) in enumerate(asking)
    )
    return "\n".join(
        [
            _in_bytes("i32 @cpuid(i32, i32, ptr)", _ASK_CPUID),
            _in_bytes("i32 @saved_state()", _ASK_SAVED_STATE),
            "define private i1 @is_supported() nounwind {\n  %registers = alloca [3 x i32]",
            *steps,
            "  ret i1 true\nlacking:\n  ret i1 false\n}",
        ]
    )
