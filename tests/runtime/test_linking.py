import subprocess
import sys

SCRIPT = """
import ctypes, mmap
from headrace.backends.llvm import machine

here = machine.machine_for(machine.host_targets()[0])
code = machine.compile_object("define float @f(float %x) nounwind { %y = fadd float %x, 1.5 ret float %y }", here)
first = machine.Library([code], ["f"])
pages = [mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) for _ in range(20_000)]
far = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, prot=0)
libraries = []
for page in pages[-200::10]:
    page.close()
    libraries += [machine.Library([code], ["f"]) for _ in range(20)]
print(*{ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(each.addresses["f"])(1) for each in libraries})
"""


def test_code_loads_when_the_only_near_page_that_is_free_is_gigabytes_from_the_next():
    assert subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stdout == "2.5\n"
