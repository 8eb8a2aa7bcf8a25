// What the stand-in's driver offers to its libraries.
#include <cuda.h>

#include <functional>

enum { KERNELS, LIBRARY_CALLS, GRAPHS_MADE, GRAPHS_RUN, SIDE_BY_SIDE, TF32_CALLS, HALF_CALLS, BYTES, COUNTS };
extern "C" int64_t counts[COUNTS];

bool has_context();
bool is_capturing(CUstream stream);
bool is_on_device(const void *start, size_t bytes);
void enqueue(CUstream stream, std::function<void()> work);
