"""Triples give code with each system's own conventions."""

import re

import pytest

from headrace.backends.llvm import machine, runner, triples
from headrace.backends.llvm.triples import TRIPLES, resolve_triple
from headrace.errors import ProgramError

SPELLINGS = {
    "aarch64-unknown-linux-gnu": ["aarch64-linux-gnu", "arm64-linux-gnu", "aarch64-none-linux-gnu"],
    "aarch64-unknown-linux-android21": ["aarch64-linux-android", "aarch64-none-linux-android21"],
    "aarch64-unknown-linux-android30": ["aarch64-linux-android30"],
    "arm64-apple-ios13.0": ["arm64-apple-ios", "aarch64-apple-ios13.0"],
    "armv7-unknown-linux-gnueabihf": ["armv7-linux-gnueabihf", "arm-linux-gnueabihf", "armv7l-unknown-linux-gnueabihf"],
    "armv7-unknown-linux-androideabi21": ["armv7a-linux-androideabi", "armv7a-linux-androideabi21"],
    "x86_64-unknown-linux-gnu": ["x86_64-linux-gnu", "x86_64-pc-linux-gnu"],
    "x86_64-unknown-linux-android21": ["x86_64-linux-android"],
}


@pytest.mark.parametrize("full", SPELLINGS)
def test_short_spellings_mean_the_long_one(full):
    assert resolve_triple(full)[1].triple == full
    assert {resolve_triple(each) for each in SPELLINGS[full]} == {resolve_triple(full)}


@pytest.mark.parametrize(
    "triple", ["", "riscv64-linux-gnu", "arm-linux-gnueabi", "aarch64-linux-gnu21", "arm64-apple-ios13.0-simulator"]
)
def test_other_triples_are_refused(triple):
    with pytest.raises(ProgramError, match=", ".join(TRIPLES)):
        resolve_triple(triple)


def test_an_instruction_set_must_suit_the_triple():
    assert resolve_triple("aarch64-linux-gnu", "neon-dot")[0].name == "neon-dot"
    with pytest.raises(ProgramError, match=r"no instruction set 'avx2'\. It has neon-dot, neon$"):
        resolve_triple("aarch64-linux-gnu", "avx2")


@pytest.mark.parametrize(("host", "x86"), [("avx512", "avx512"), ("sse2", "sse2"), ("neon-dot", "avx2")])
def test_only_x86_follows_the_host(host, x86, monkeypatch):
    monkeypatch.setattr(triples, "host_targets", lambda: (host,))
    names = [resolve_triple(each)[0].name for each in ("x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf")]
    assert names == [x86, "neon", "armv7"]


@pytest.mark.parametrize(("triple", "is_hard"), [("arm-linux-gnueabihf", True), ("armv7a-linux-androideabi", False)])
def test_floats_are_passed_as_the_system_expects(triple, is_hard):
    text = "define float @twice(float %x) nounwind {\n%y = fadd float %x, %x\nret float %y\n}"
    code = machine.assembly(text, resolve_triple(triple)[1])
    assert "vadd.f32" in code
    assert ("r0" not in code) == is_hard


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "aarch64-linux-android", "arm64-apple-ios"])
def test_x18_is_left_to_the_systems_that_reserve_it(triple):
    loads = [f"%x{n} = load volatile i64, ptr %place" for n in range(30)]
    stores = [f"store volatile i64 %x{n}, ptr %place" for n in range(30)]
    text = "\n".join(["define void @crowded(ptr %place) nounwind {", *loads, *stores, "ret void\n}"])
    assert bool(re.search(r"\bx18\b", machine.assembly(text, resolve_triple(triple)[1]))) == triple.endswith("gnu")


@pytest.mark.parametrize("triple", TRIPLES)
def test_the_floating_point_mode_can_be_set(triple):
    chosen = resolve_triple(triple)[1]
    code = machine.assembly(runner.processor_text(chosen), chosen)
    assert re.search(r"ldmxcsr|msr\s+fps?cr", code, re.IGNORECASE)
