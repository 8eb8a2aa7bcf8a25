"""Each kind of model, compiled for each target."""

import re

import numpy as np
import pytest
from deploying import nets
from deploying.nets import normal, saved
from deploying.running import ARM64, ARMV7, HOST, assert_close, built, call, expected, export, run_example, tool

CASES = {
    "mobilenet": [normal(1, 3, 32, 32), normal(3, 3, 32, 32)],
    "ssd": [normal(1, 3, 32, 32), normal(2, 3, 32, 32)],
    "crnn": [normal(1, 1, 8, 37), normal(3, 1, 8, 50)],
    "int8": [normal(2, 3, 32, 32)],
}
QUICK = {("mobilenet", ARMV7), ("ssd", ARM64), ("crnn", ARMV7), ("int8", ARM64)}


def model_of(kind, tmp_path):
    return nets.quantized(tmp_path / kind) if kind == "int8" else saved(tmp_path / kind, getattr(nets, kind))


@pytest.mark.parametrize(
    ("kind", "target", "options"),
    [
        *(
            pytest.param(kind, target, [], marks=() if (kind, target) in QUICK else pytest.mark.slow)
            for kind in CASES
            for target in dict.fromkeys([HOST, ARM64, ARMV7])
        ),
        ("int8", ARM64, ["--isa", "neon-dot"]),
    ],
)
def test_it_gives_what_the_interpreter_does(tmp_path, kind, target, options):
    model = model_of(kind, tmp_path)
    command = built(folder := export(model, tmp_path / "out", *options, target=target), target)
    for threads, x in enumerate(CASES[kind], 1):
        wanted = expected(model, x)
        assert len(np.unique(wanted[0])) > 1
        assert_close(run_example(command, folder, x, options=["-t", threads]), wanted)


LIBC = re.compile(r"mem(cpy|move|set)|bzero|getauxval|sysctlbyname|(exp|log|pow|sin|cos|floor|fmod)f?|__aeabi_\w+")


@pytest.mark.parametrize("kind", ["dense", *(pytest.param(each, marks=pytest.mark.slow) for each in ("ssd", "crnn"))])
@pytest.mark.parametrize(
    ("target", "options", "format"),
    [
        ("aarch64-linux-android", ["--isa", "neon-dot"], "elf64-littleaarch64"),
        ("armv7a-linux-androideabi", [], "elf32-littlearm"),
        ("arm64-apple-ios", ["--isa", "neon-dot"], "mach-o arm64"),
    ],
)
def test_a_phones_library_has_its_format_and_needs_only_libc(tmp_path, kind, target, options, format):
    nm, objdump = (tool(f"llvm-{name}-19", f"llvm-{name}") for name in ("nm", "objdump"))
    archive = export(model_of(kind, tmp_path), tmp_path / "out", *options, target=target) / "libnet.a"
    assert re.findall("file format (.*)", call(objdump, "-h", archive)) == [format] * 2

    is_apple = "apple" in target
    symbols = re.findall(r"^[ \w]+ (\w) " + "_?" * is_apple + r"(\S+)$", call(nm, archive), re.MULTILINE)
    defined = {name for letter, name in symbols if letter.isupper() and letter != "U"}
    assert defined == {"net_load", "net_arena_size", "net_run", "net_message", "net_kernel"}
    assert [
        name for letter, name in symbols if letter == "U" and name not in defined and not LIBC.fullmatch(name)
    ] == []
    assert not re.search(r"[._](t?data|t?bss|common)\b", call(objdump, "-h", archive))

    # Only the archive's index leads a linker to these, and the code must be fit for a shared library.
    if is_apple:
        linker = [tool("ld64.lld-19", "ld64.lld"), "-dylib", "-arch", "arm64", "-platform_version", "ios", 13, 13]
        linker += ["-undefined", "dynamic_lookup", "-u", "_net_run"]
    else:
        linker = [tool("ld.lld-19", "ld.lld"), "-shared", "-u", "net_run"]
    call(*linker, archive, "-o", tmp_path / "linked")
    assert re.search(r" t _?net_kernel\b", call(nm, tmp_path / "linked"))
    if format != "elf32-littlearm":
        assert not re.search(r"\b[xw]18\b", call(objdump, "-d", archive))  # which both systems keep for themselves


def test_both_spellings_of_a_triple_give_the_same_files(tmp_path):
    model = saved(tmp_path / "model", nets.dense)
    short = export(model, tmp_path / "short", target=ARMV7)
    long = export(model, tmp_path / "long", target="armv7-unknown-linux-gnueabihf")
    assert {x.name: x.read_bytes() for x in short.iterdir()} == {x.name: x.read_bytes() for x in long.iterdir()}
    assert len(list(short.iterdir())) == 5
