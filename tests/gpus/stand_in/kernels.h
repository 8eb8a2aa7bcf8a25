// What NVRTC builds in, for g++.
#define __device__
#define __global__
#define __launch_bounds__(items)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define memcpy __builtin_memcpy

struct Place { unsigned x; };
extern Place blockIdx, threadIdx;
extern "C" void __syncthreads();

#define BOTH(name) \
  template <class... More> inline float name(float x, More... more) { return __builtin_##name##f(x, more...); } \
  template <class... More> inline double name(double x, More... more) { return __builtin_##name(x, more...); }
BOTH(fma) BOTH(fabs) BOTH(pow) BOTH(fmod) BOTH(sqrt) BOTH(floor) BOTH(exp) BOTH(log) BOTH(tanh) BOTH(erf) BOTH(sin) BOTH(cos)

inline long long __double2ll_rz(double x) { return x >= 0x1p63 ? ~(1ull << 63) : x > -0x1p63 ? (long long)x : 1ull << 63; }
inline unsigned long long __double2ull_rz(double x) { return x >= 0x1p64 ? ~0ull : x > 0 ? (unsigned long long)x : 0; }
#define __float2ll_rz __double2ll_rz
#define __float2ull_rz __double2ull_rz

// As driver.cpp reads it.
struct Kernel { void (*call)(void **); int parameters, has_barriers; };

template <class... Types> void spread(void (*kernel)(Types...), void **pointers) {
  int at = 0;
  struct Call { Call(void (*kernel)(Types...), Types... values) { kernel(values...); } };
  Call{kernel, *(Types *)pointers[at++]...};  // braces evaluate in order
}
template <class... Types> constexpr int count(void (*)(Types...)) { return sizeof...(Types); }

#define ENTRY(name, has_barriers) \
  extern "C" { Kernel name##_entry = {[](void **pointers) { spread(name, pointers); }, count(name), has_barriers}; }
