// The part of NVIDIA's driver that headrace uses. It is as unkind as the manual allows: nothing runs until somebody
// waits, a graph runs in the most backward order that its edges permit, and new memory is full of NaN.
#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "stand_in.h"

using Work = std::function<void()>;
struct Node { Work work; std::set<int> after; };
struct CUgraph_st { std::vector<Node> nodes; std::set<CUstream> streams; };
struct CUgraphExec_st { std::shared_ptr<std::vector<Work>> order; };
struct CUstream_st { std::vector<Work> waiting; CUgraph graph; std::set<int> last; };
struct CUevent_st { CUgraph graph; std::set<int> last; };
struct CUctx_st {};
struct CUfunc_st { void (*call)(void **); int parameters, has_barriers; };

int64_t counts[COUNTS];
static const size_t MEMORY = size_t(3) << 30;
static bool is_initialised;
static CUctx_st primary;
static thread_local int contexts;
static std::map<CUdeviceptr, size_t> allocations;

bool has_context() { return contexts > 0; }
bool is_capturing(CUstream stream) { return stream->graph; }

bool is_on_device(const void *start, size_t bytes) {
  auto found = allocations.upper_bound((CUdeviceptr)start);
  return found != allocations.begin() && (--found, (CUdeviceptr)start + bytes <= found->first + found->second);
}

void enqueue(CUstream stream, Work work) {
  if (!stream->graph) return stream->waiting.push_back(work);
  stream->graph->nodes.push_back({work, stream->last});
  stream->last = {int(stream->graph->nodes.size()) - 1};
}

// The threads of a block are fibers, which take turns from barrier to barrier.
struct Place { unsigned x; } blockIdx, threadIdx;
static ucontext_t scheduler, fibers[1024];
static char stacks[1024][1 << 15];
static Work fiber_work;
static unsigned finished;

extern "C" void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }

static void run_block(const Work &work, unsigned threads) {
  fiber_work = work, finished = 0;
  for (unsigned i = 0; i < threads; i++) {
    if (!fibers[i].uc_link) getcontext(&fibers[i]);
    fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]}, fibers[i].uc_link = &scheduler;
    makecontext(&fibers[i], [] { fiber_work(), finished++; }, 0);
  }
  while (!finished)
    for (threadIdx.x = threads; threadIdx.x--;) swapcontext(&scheduler, &fibers[threadIdx.x]);
  if (finished != threads) abort();  // some have ended while others wait at a barrier
}

#define REQUIRE(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define INITIALISED REQUIRE(is_initialised, NOT_INITIALIZED)
#define IN_CONTEXT REQUIRE(has_context(), INVALID_CONTEXT)
#define DONE(...) return (__VA_ARGS__), CUDA_SUCCESS

CUresult cuInit(unsigned flags) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  REQUIRE(!flags, INVALID_VALUE);
  REQUIRE(!visible || *visible, NO_DEVICE);
  DONE(is_initialised = true);
}
CUresult cuDriverGetVersion(int *version) { DONE(*version = 13000); }
CUresult cuDeviceGetCount(int *count) { INITIALISED; DONE(*count = 1); }
CUresult cuDeviceGet(CUdevice *device, int number) { INITIALISED; REQUIRE(!number, INVALID_DEVICE); DONE(*device = 0); }
CUresult cuDeviceGetName(char *name, int length, CUdevice) { DONE(snprintf(name, length, "Stand-in")); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { DONE(*bytes = MEMORY); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) DONE(*value = 9);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) DONE(*value = 0);
  REQUIRE(attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, INVALID_VALUE);
  DONE(*value = 4);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { INITIALISED; DONE(*context = &primary); }
CUresult cuCtxPushCurrent(CUcontext context) { REQUIRE(context == &primary, INVALID_CONTEXT); DONE(contexts++); }
CUresult cuCtxPopCurrent(CUcontext *context) { IN_CONTEXT; DONE(contexts--, *context = &primary); }
CUresult cuCtxGetCurrent(CUcontext *context) { DONE(*context = contexts ? &primary : nullptr); }

CUresult cuMemGetInfo(size_t *free, size_t *total) { IN_CONTEXT; DONE(*free = MEMORY - counts[BYTES], *total = MEMORY); }
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  IN_CONTEXT;
  REQUIRE(bytes, INVALID_VALUE);
  REQUIRE(bytes <= MEMORY - counts[BYTES], OUT_OF_MEMORY);
  *address = (CUdeviceptr)memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xFF, bytes);
  DONE(allocations[*address] = bytes, counts[BYTES] += bytes);
}
CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT;
  REQUIRE(allocations.count(address), INVALID_VALUE);
  counts[BYTES] -= allocations[address];
  DONE(free(memset((void *)address, 0xFF, allocations[address])), allocations.erase(address));
}
static CUresult copy(void *to, const void *from, size_t bytes, CUdeviceptr on_device, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(is_on_device((void *)on_device, bytes), INVALID_VALUE);
  DONE(enqueue(stream, [=] { memcpy(to, from, bytes); }));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t n, CUstream s) { return copy((void *)to, from, n, to, s); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t n, CUstream s) { return copy(to, (void *)from, n, from, s); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  REQUIRE(is_on_device((void *)from, bytes), INVALID_VALUE);
  return copy((void *)to, (void *)from, bytes, to, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  REQUIRE(is_on_device((void *)to, bytes), INVALID_VALUE);
  DONE(enqueue(stream, [=] { memset((void *)to, byte, bytes); }));
}

CUresult cuStreamCreate(CUstream *stream, unsigned) { IN_CONTEXT; DONE(*stream = new CUstream_st()); }
CUresult cuStreamSynchronize(CUstream stream) {
  REQUIRE(!stream->graph, STREAM_CAPTURE_UNSUPPORTED);
  for (auto &work : stream->waiting) work();
  DONE(stream->waiting.clear());
}
CUresult cuEventCreate(CUevent *event, unsigned) { IN_CONTEXT; DONE(*event = new CUevent_st()); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  REQUIRE(stream->graph, NOT_SUPPORTED);  // by the stand-in, outside a capture
  DONE(*event = {stream->graph, stream->last});
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  REQUIRE(event->graph && !flags, INVALID_VALUE);
  (stream->graph = event->graph)->streams.insert(stream);
  DONE(stream->last.insert(event->last.begin(), event->last.end()));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  IN_CONTEXT;
  REQUIRE(!stream->graph, ILLEGAL_STATE);
  DONE(stream->graph = new CUgraph_st{{}, {stream}});
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  REQUIRE(*graph = stream->graph, ILLEGAL_STATE);
  auto &nodes = (*graph)->nodes;
  std::set<int> joined = stream->last;
  for (int i = nodes.size(); i--;)
    if (joined.count(i)) joined.insert(nodes[i].after.begin(), nodes[i].after.end());
  for (CUstream each : (*graph)->streams) each->graph = nullptr, each->last.clear();
  REQUIRE(joined.size() == nodes.size(), STREAM_CAPTURE_UNJOINED);
  return CUDA_SUCCESS;
}
CUresult cuGraphInstantiate(CUgraphExec *made, CUgraph graph, unsigned long long) {
  IN_CONTEXT;
  auto order = std::make_shared<std::vector<Work>>();
  for (std::set<int> done; done.size() < graph->nodes.size();) {
    int last = graph->nodes.size();
    auto is_ready = [&](const Node &x) { return std::includes(done.begin(), done.end(), x.after.begin(), x.after.end()); };
    while (done.count(--last) || !is_ready(graph->nodes[last])) continue;
    counts[SIDE_BY_SIDE] += last != int(done.size());
    order->push_back(graph->nodes[last].work), done.insert(last);
  }
  DONE(*made = new CUgraphExec_st{order}, counts[GRAPHS_MADE]++);
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  IN_CONTEXT;
  DONE(enqueue(stream, [order = graph->order] { for (auto &work : *order) work(); }), counts[GRAPHS_RUN]++);
}
CUresult cuGraphDestroy(CUgraph graph) { delete graph; return CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec graph) { delete graph; return CUDA_SUCCESS; }

CUresult cuModuleLoadData(CUmodule *module, const void *path) {
  IN_CONTEXT;
  REQUIRE(*module = (CUmodule)dlopen((const char *)path, RTLD_NOW), INVALID_IMAGE);
  return CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
  REQUIRE(*kernel = (CUfunction)dlsym(module, (std::string(name) + "_entry").c_str()), NOT_FOUND);
  return CUDA_SUCCESS;
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
    unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **pointers, void **extra) {
  IN_CONTEXT;
  REQUIRE(blocks && blocks < 1u << 31 && threads && threads <= 1024 && kernel->parameters <= 512, INVALID_VALUE);
  REQUIRE(grid_y * grid_z * block_y * block_z == 1 && !shared_bytes && !extra, NOT_SUPPORTED);
  std::vector<int64_t> values(kernel->parameters);
  for (size_t i = 0; i < values.size(); i++) values[i] = *(int64_t *)pointers[i];
  enqueue(stream, [=]() mutable {
    std::vector<void *> own;
    for (auto &value : values) own.push_back(&value);
    for (blockIdx.x = blocks; blockIdx.x--;) {
      if (kernel->has_barriers) run_block([&] { kernel->call(own.data()); }, threads);
      else for (threadIdx.x = threads; threadIdx.x--;) kernel->call(own.data());
    }
  });
  DONE(counts[KERNELS]++);
}

// The header turns each name into that of the function's present version.
#define NAMED(name) {#name, (void *)name}

CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *status) {
  static const std::map<std::string, void *> functions = {
      NAMED(cuInit), NAMED(cuDriverGetVersion), NAMED(cuDeviceGetCount), NAMED(cuDeviceGet), NAMED(cuDeviceGetName),
      NAMED(cuDeviceTotalMem), NAMED(cuDeviceGetAttribute), NAMED(cuDevicePrimaryCtxRetain), NAMED(cuCtxPushCurrent),
      NAMED(cuCtxPopCurrent), NAMED(cuCtxGetCurrent), NAMED(cuMemGetInfo), NAMED(cuMemAlloc), NAMED(cuMemFree),
      NAMED(cuMemcpyHtoDAsync), NAMED(cuMemcpyDtoHAsync), NAMED(cuMemsetD8Async), NAMED(cuStreamCreate),
      NAMED(cuStreamSynchronize), NAMED(cuEventCreate), NAMED(cuEventRecord), NAMED(cuStreamWaitEvent),
      NAMED(cuStreamBeginCapture), NAMED(cuStreamEndCapture), NAMED(cuGraphInstantiateWithFlags), NAMED(cuGraphLaunch),
      NAMED(cuGraphDestroy), NAMED(cuGraphExecDestroy), NAMED(cuModuleLoadData), NAMED(cuModuleGetFunction),
      NAMED(cuLaunchKernel), NAMED(cuMemcpyDtoDAsync), NAMED(cuGetProcAddress)};
  *function = functions.count(name) ? functions.at(name) : nullptr;
  if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
