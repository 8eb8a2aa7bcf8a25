"""OpenCL C."""

from dataclasses import replace

from headrace.backends.c import Dialect

_INTEGERS = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}
_INTEGERS |= {f"u{short[1:]}": f"u{name}" for short, name in _INTEGERS.items()}
_TYPES = _INTEGERS | {"f32": "float", "f64": "double"}

_PRELUDE = [
    "// A value that two kernels each compute must come out the same in both.",
    "#pragma OPENCL FP_CONTRACT OFF",
    "#ifdef cl_khr_fp64",
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
    "#endif",
    "#define f16 half",
    *(f"#define {short} {name}\n#define as_{short} as_{name}" for short, name in _TYPES.items()),
    *(f"#define to_{short} convert_{name}_sat" for short, name in _INTEGERS.items()),
]

OPENCL = Dialect(
    prelude="\n".join([*_PRELUDE, "\n"]),
    header="__kernel __attribute__((reqd_work_group_size({items}, 1, 1)))\n"
    "void {name}(__global i32 *failed{parameters})",
    buffer_parameter="__global u8 *{name}_memory, u64 {name}_start",
    size_parameter="i32 {name}",
    buffer="__global {type} *{name} = (__global {type} *)({name}_memory + {name}_start);",
    size="",
    address="(i64){name}_start",
    index="i32",
    task="get_group_id(0)",
    item="get_local_id(0)",
    scratch="__local",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    fail="*failed = 1;",
    bitcast="as_{to}({0})",
    to_integer="to_{to}({0})",
    load_half="vload_half{lanes}(0, {0})",
    store_half="vstore_half{lanes}({1}, 0, {0})",
    vector_lanes=(2, 4, 8, 16),
)

SINGLE_ITEM = replace(
    OPENCL,
    header=OPENCL.header.replace("{parameters}", ", i32 task{parameters}"),
    task="task",
    item="0",
)
"""An FPGA's compiler makes a pipeline only of a kernel that never asks where it is, so the host counts the tasks."""
