"""Calls of the C library for the rare lanes that a polynomial does not serve."""

from headrace.backends.llvm.builder import Builder, Operand, type_suffix

RARE_CALLS = {"sin_where": "sin", "cos_where": "cos"}


def call_where(builder: Builder, name: str, test: Operand, x: Operand, otherwise: Operand) -> Operand:
    """`where(test, name(x), otherwise)`, with no call unless a lane needs it. No lane's result depends on another."""
    kind, mask, suffix = x.type, f"i{x.lanes}", type_suffix(x.dtype, x.lanes)
    function, call = f"@{name}_where.{suffix}", builder.call(kind, f"llvm.{name}.{suffix}", (kind, "%x"))
    # A function of its own, so that to the builder this is one pure instruction.
    definition = f"""define internal {kind} {function}({test.type} %test, {kind} %x, {kind} %otherwise) alwaysinline {{
  %mask = bitcast {test.type} %test to {mask}
  %any = icmp ne {mask} %mask, 0
  br i1 %any, label %rare, label %usual, !prof !{{!"branch_weights", i32 1, i32 2000}}
usual:
  ret {kind} %otherwise
rare:
  %called = {call} nounwind
  %result = select {test.type} %test, {kind} %called, {kind} %otherwise
  ret {kind} %result
}}"""
    builder.declarations[definition] = None
    return builder.value(f"call {kind} {function}({test}, {x}, {otherwise})", x.dtype, x.lanes)
