"""CUDA C++. NVRTC has no headers, so the prelude needs none. Its halves are bfloat16."""

from headrace.backends.c import Dialect

_INTEGERS = {"8": "char", "16": "short", "32": "int", "64": "long long"}

_PRELUDE = """\
typedef float f32;
typedef double f64;
typedef u16 f16;

template <class To, class From> __device__ inline To bitcast(From x) {
  To result;
  memcpy(&result, &x, sizeof result);
  return result;
}

#define INFINITY bitcast<f32>(0x7f800000)
#define NAN bitcast<f32>(0x7fc00000)

// C++ leaves a cast undefined if the result does not fit, but these saturate.
template <class To> __device__ inline To truncated(f32 x) {
  return (To)-1 > 0 ? (To)__float2ull_rz(x) : (To)__float2ll_rz(x);
}
template <class To> __device__ inline To truncated(f64 x) {
  return (To)-1 > 0 ? (To)__double2ull_rz(x) : (To)__double2ll_rz(x);
}

__device__ inline f32 from_half(f16 bits) {
  return bitcast<f32>((u32)bits << 16);
}

// To the nearest, and to even in a tie.
__device__ inline f16 to_half(f32 x) {
  const u32 bits = bitcast<u32>(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

"""

CUDA = Dialect(
    prelude="".join(f"typedef signed {name} i{n};\ntypedef unsigned {name} u{n};\n" for n, name in _INTEGERS.items())
    + _PRELUDE,
    header='extern "C" __global__ void __launch_bounds__({items}) {name}(i32 *failed{parameters})',
    buffer_parameter="{type} *{name}",
    size_parameter="i32 {name}",
    buffer="",
    size="",
    address="(i64){name}",
    index="i32",
    task="blockIdx.x",
    item="threadIdx.x",
    scratch="__shared__ __align__(16)",
    barrier="__syncthreads();",
    fail="*failed = 1;",
    bitcast="bitcast<{to}>({0})",
    to_integer="truncated<{to}>({0})",
    load_half="from_half(*({0}))",
    store_half="*({0}) = to_half({1})",
)
