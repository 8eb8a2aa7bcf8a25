/* Runs @name, exported by headrace for @description. */
#include "@name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "@{name}_plan.h"

/* OpenCL's memory has no addresses, so the frame holds made-up ones: a region, and a distance into it. */
#define REGION_BITS 48
#define ADDRESS(region) ((i64)((region) + 1) << REGION_BITS)
enum { ARENA, WEIGHTS, FAILED, FIRST_INPUT, REGIONS = FIRST_INPUT + @{name}_INPUT_COUNT };

#define AXES (sizeof((headrace_tensor *)0)->shape / sizeof(i64))
#define TRY(call) do { int status_ = (call); if (status_) return status_; } while (0)
#define TRY_CL(function, ...) TRY(note(model, #function, function(__VA_ARGS__)))

typedef struct region {
  cl_mem memory;
  size_t bytes;
  char *shadow; /* where the host works on parts of it; pages that it never touches cost nothing */
} region;

/* A headrace_tensor, laid out alike for every width of pointer. */
typedef struct tensor {
  i64 data, shape[AXES];
} tensor;

struct @{name}_model {
  cl_command_queue queue;
  cl_context context;
  cl_program program;
  cl_kernel kernels[DEVICE_KERNELS + 1];
  region regions[REGIONS];
  int is_open, may_have_failed;
  tensor inputs[@{name}_INPUT_COUNT + 1], outputs[@{name}_OUTPUT_COUNT];
  void *results[@{name}_OUTPUT_COUNT];
  i64 *frame, words[CALL_WORDS + FRAME_WORDS];
  char details[4096];
};

static const headrace_port input_ports[] = @{name}_INPUTS, output_ports[] = @{name}_OUTPUTS;

static int note(@{name}_model *model, const char *function, cl_int code) {
  if (code == CL_SUCCESS) return HEADRACE_OK;
  snprintf(model->details, sizeof model->details, "%s gave %d", function, (int)code);
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE)
    return HEADRACE_OUT_OF_MEMORY;
  if (code == CL_INVALID_BINARY || code == CL_INVALID_KERNEL_NAME) return HEADRACE_WRONG_PROGRAM;
  return HEADRACE_DEVICE_FAILED;
}

/* Memory */

static i64 word_for(const void *pointer) {
  return (i64)(uintptr_t)pointer;
}

static region *region_at(@{name}_model *model, i64 address) {
  return &model->regions[(address >> REGION_BITS) - 1];
}

static size_t distance(i64 address) {
  return (size_t)(address & (ADDRESS(0) - 1));
}

static void release(region *old) {
  if (old->memory) clReleaseMemObject(old->memory);
  free(old->shadow);
  memset(old, 0, sizeof *old);
}

/* If it must grow, it loses its contents. */
static int reserve(@{name}_model *model, int number, i64 bytes) {
  region *own = &model->regions[number];
  cl_int code;
  if (own->memory && (i64)own->bytes >= bytes) return HEADRACE_OK;
  if ((u64)bytes >= SIZE_MAX / 2) return HEADRACE_OUT_OF_MEMORY;
  release(own);
  own->memory = clCreateBuffer(model->context, CL_MEM_READ_WRITE, (size_t)bytes + !bytes, NULL, &code);
  if (own->memory) own->bytes = (size_t)bytes;
  return note(model, "clCreateBuffer", code);
}

static int upload(@{name}_model *model, i64 address, i64 bytes, const void *data) {
  cl_mem memory = region_at(model, address)->memory;
  if (bytes) TRY_CL(clEnqueueWriteBuffer, model->queue, memory, CL_TRUE, distance(address), bytes, data, 0, NULL, NULL);
  return HEADRACE_OK;
}

static int download(@{name}_model *model, i64 address, i64 bytes, void *data) {
  cl_mem memory = region_at(model, address)->memory;
  if (bytes) TRY_CL(clEnqueueReadBuffer, model->queue, memory, CL_TRUE, distance(address), bytes, data, 0, NULL, NULL);
  return HEADRACE_OK;
}

static int fill(@{name}_model *model, int number, i64 bytes, const void *data) {
  TRY(reserve(model, number, bytes));
  return upload(model, ADDRESS(number), bytes, data);
}

static i64 bytes_in(const headrace_port *port, const tensor *sized) {
  i64 bytes = port->element_bytes;
  for (int axis = 0; axis < port->rank; axis++) bytes *= sized->shape[axis];
  return bytes;
}

/* Steps. A kernel that refuses its data gives HEADRACE_BAD_DATA. */

/* A kernel on the device that fails only sets a word. That is read before anything could be harmed by going on. */
static int check_device(@{name}_model *model) {
  i32 failed = 0, zero = 0;
  if (model->may_have_failed) TRY(download(model, ADDRESS(FAILED), sizeof failed, &failed));
  if (failed) TRY(upload(model, ADDRESS(FAILED), sizeof zero, &zero));
  model->may_have_failed = 0;
  return failed ? HEADRACE_BAD_DATA : HEADRACE_OK;
}

/* Between a buffer and its shadow. */
static int copy(@{name}_model *model, const argument *buffer, int is_to_host) {
  const i64 *frame = model->frame;
  int is_heap = buffer->count_slot == WHOLE_HEAP;
  i64 first = frame[is_heap ? SLOT_HEAP : buffer->slot];
  i64 bytes = is_heap ? frame[SLOT_ARENA_END] - first : frame[buffer->count_slot] * buffer->element_bytes;
  region *own = region_at(model, first);
  if (!own->shadow && !(own->shadow = (char *)calloc(own->bytes + 1, 1))) return HEADRACE_OUT_OF_MEMORY;
  char *shadow = own->shadow + distance(first);
  return is_to_host ? download(model, first, bytes, shadow) : upload(model, first, bytes, shadow);
}

static int run_on_host(@{name}_model *model, const step *launch) {
  const argument *listed = &arguments[launch->first_argument];
  i64 values[MOST_ARGUMENTS], tasks = model->frame[launch->slot];
  i32 failed = 0;
  for (int i = 0; i < launch->arguments; i++) {
    values[i] = model->frame[listed[i].slot];
    if (listed[i].kind == VALUE) continue;
    TRY(copy(model, &listed[i], 1));
    values[i] = word_for(region_at(model, values[i])->shadow + distance(values[i]));
  }
  for (i64 task = 0; task < tasks && !failed; task++) host_kernels[launch->target](&failed, values, task);
  for (int i = 0; i < launch->arguments && !failed; i++)
    if (listed[i].kind == WRITTEN) TRY(copy(model, &listed[i], 0));
  return failed ? HEADRACE_BAD_DATA : HEADRACE_OK;
}

/* A device's indices have 32 bits. */
static int check_count(@{name}_model *model, i64 count) {
  if (count <= MOST_ELEMENTS) return HEADRACE_OK;
  snprintf(model->details, sizeof model->details, "a tensor would have more than %d elements", MOST_ELEMENTS);
  return HEADRACE_BAD_SHAPE;
}

static int run_on_device(@{name}_model *model, const step *launch) {
  const argument *listed = &arguments[launch->first_argument];
  cl_kernel kernel = model->kernels[launch->target];
  size_t items = device_kernels[launch->target].items;
  i64 tasks = model->frame[launch->slot];
  TRY(check_count(model, tasks * (i64)items));

  cl_uint at = 1 + IS_FPGA; /* after the word for failures, and the task */
  for (int i = 0; i < launch->arguments; i++) {
    i64 value = model->frame[listed[i].slot];
    cl_ulong start = distance(value);
    cl_int size = (cl_int)value;
    if (listed[i].kind == VALUE) {
      TRY(check_count(model, value));
      TRY_CL(clSetKernelArg, kernel, at++, sizeof size, &size);
    } else {
      if (listed[i].count_slot != WHOLE_HEAP) TRY(check_count(model, model->frame[listed[i].count_slot]));
      TRY_CL(clSetKernelArg, kernel, at++, sizeof(cl_mem), &region_at(model, value)->memory);
      TRY_CL(clSetKernelArg, kernel, at++, sizeof start, &start);
    }
  }
  model->may_have_failed |= launch->can_fail;
  size_t all = IS_FPGA ? 1 : (size_t)tasks * items;
  for (cl_int task = 0; task < (IS_FPGA ? tasks : 1); task++) {
    if (IS_FPGA) TRY_CL(clSetKernelArg, kernel, 1, sizeof task, &task);
    TRY_CL(clEnqueueNDRangeKernel, model->queue, kernel, 1, NULL, &all, &items, 0, NULL, NULL);
  }
  return HEADRACE_OK;
}

static int walk(@{name}_model *model) {
  const step *next = &steps[model->frame[SLOT_START]];
  while (next->kind != END) {
    const step *now = next++;
    if (!model->frame[now->slot]) {
      if (now->kind == JUMP) next = &steps[now->target];
    } else if (now->kind == ON_DEVICE) {
      TRY(run_on_device(model, now));
    } else if (now->kind == ON_HOST) {
      TRY(check_device(model));
      TRY(run_on_host(model, now));
    }
  }
  return check_device(model);
}

/* Calls. Their checks are steps too, which leave a status in the frame. */

static void clear_frame(@{name}_model *model) {
  i64 *frame = model->frame = model->words + CALL_WORDS;
  memset(model->words, 0, sizeof model->words);
  frame[SLOT_FRAME] = word_for(frame);
  frame[SLOT_ANSWER] = word_for(model);
  frame[SLOT_THREADS] = frame[SLOT_IS_SUPPORTED] = 1;
}

static int status_after(@{name}_model *model, int number) {
  run_on_host(model, &steps[number]);
  return (int)model->frame[SLOT_STATUS];
}

static int build(@{name}_model *model, cl_device_id device, const void *program, size_t bytes) {
  const unsigned char *binary = (const unsigned char *)program;
  const char *text = (const char *)program;
  cl_device_fp_config floats;
  cl_int code;
  if (!bytes) return HEADRACE_WRONG_PROGRAM;
  model->program = IS_FPGA ? clCreateProgramWithBinary(model->context, 1, &device, &bytes, &binary, NULL, &code)
                           : clCreateProgramWithSource(model->context, 1, &text, &bytes, &code);
  TRY(note(model, IS_FPGA ? "clCreateProgramWithBinary" : "clCreateProgramWithSource", code));

  TRY_CL(clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
  const char *options = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
      ? "-cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-denorms-are-zero";
  code = clBuildProgram(model->program, 1, &device, IS_FPGA ? "" : options, NULL, NULL);
  int status = note(model, "clBuildProgram", code);
  if (status && !clGetProgramBuildInfo(model->program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes)) {
    char *log = (char *)calloc(bytes + 1, 1);
    if (log && !clGetProgramBuildInfo(model->program, device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL) && *log)
      snprintf(model->details, sizeof model->details, "%s", log);
    free(log);
  }
  return status;
}

static int open_on(@{name}_model *model, cl_command_queue queue, const void *program, size_t program_bytes) {
  cl_command_queue_properties properties;
  cl_device_id device;
  cl_int code, zero = 0;
  TRY_CL(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
    strcpy(model->details, "the queue must run its commands in order");
    return HEADRACE_BAD_ARGUMENT;
  }
  TRY_CL(clRetainCommandQueue, queue);
  model->queue = queue;
  TRY_CL(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof model->context, &model->context, NULL);
  TRY_CL(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
  TRY(fill(model, FAILED, sizeof zero, &zero));
  if (device_kernels[0].name) TRY(build(model, device, program, program_bytes));
  for (int i = 0; device_kernels[i].name; i++) {
    model->kernels[i] = clCreateKernel(model->program, device_kernels[i].name, &code);
    TRY(note(model, "clCreateKernel", code));
    TRY_CL(clSetKernelArg, model->kernels[i], 0, sizeof(cl_mem), &model->regions[FAILED].memory);
  }
  return HEADRACE_OK;
}

int @{name}_open(@{name}_model **opened, cl_command_queue queue, const void *program, size_t program_bytes,
    const void *weights, size_t weight_bytes) {
  if (!opened) return HEADRACE_BAD_ARGUMENT;
  @{name}_model *model = *opened = (@{name}_model *)calloc(1, sizeof *model);
  if (!model) return HEADRACE_OUT_OF_MEMORY;
  if (!queue || !program) return HEADRACE_BAD_ARGUMENT;
  clear_frame(model);
  model->frame[SLOT_WEIGHTS] = word_for(weights);
  model->frame[SLOT_BYTES] = (i64)weight_bytes;
  TRY(status_after(model, CHECK_WEIGHTS));
  TRY(open_on(model, queue, program, program_bytes));
  TRY(fill(model, WEIGHTS, (i64)weight_bytes, weights));
  model->is_open = 1;
  return HEADRACE_OK;
}

/* With the arena as it is. */
static int attempt(@{name}_model *model) {
  clear_frame(model);
  i64 *frame = model->frame;
  frame[SLOT_WEIGHTS] = ADDRESS(WEIGHTS);
  frame[SLOT_INPUTS] = word_for(model->inputs);
  frame[SLOT_OUTPUTS] = word_for(model->outputs);
  frame[SLOT_ARENA] = ADDRESS(ARENA);
  frame[SLOT_BYTES] = (i64)model->regions[ARENA].bytes;
  frame[SLOT_ARENA_END] = frame[SLOT_ARENA] + frame[SLOT_BYTES];
  TRY(status_after(model, PREPARE));
  TRY(status_after(model, CHECK_CALL));
  for (int i = 0; i < @{name}_INPUT_COUNT; i++) {
    const tensor *input = &model->inputs[i];
    TRY(fill(model, FIRST_INPUT + i, bytes_in(&input_ports[i], input), (const void *)(uintptr_t)input->data));
    frame[input_slots[i]] = ADDRESS(FIRST_INPUT + i);
  }
  check_device(model); /* a run that ended early may have left its word unread */
  int status = walk(model);
  if (status != HEADRACE_OK && status != HEADRACE_BAD_DATA) return status;
  frame[SLOT_HAS_FAILED] = status;
  return status_after(model, FINISH);
}

int @{name}_run(@{name}_model *model, const headrace_tensor *inputs, headrace_tensor *outputs) {
  if (!model || !model->is_open) return HEADRACE_NOT_LOADED;
  model->details[0] = '\0';
  if (!outputs || (!inputs && @{name}_INPUT_COUNT > 0)) return HEADRACE_BAD_ARGUMENT;
  for (int i = 0; i < @{name}_INPUT_COUNT; i++) {
    model->inputs[i].data = word_for(inputs[i].data);
    memcpy(model->inputs[i].shape, inputs[i].shape, input_ports[i].rank * sizeof(i64));
  }
  int status;
  while ((status = attempt(model)) == HEADRACE_ARENA_TOO_SMALL) TRY(reserve(model, ARENA, model->frame[SLOT_BYTES]));
  TRY(status);

  for (int i = 0; i < @{name}_OUTPUT_COUNT; i++) {
    i64 bytes = bytes_in(&output_ports[i], &model->outputs[i]);
    free(model->results[i]);
    if (!(outputs[i].data = model->results[i] = malloc((size_t)bytes + 1))) return HEADRACE_OUT_OF_MEMORY;
    memcpy(outputs[i].shape, model->outputs[i].shape, sizeof outputs[i].shape);
    TRY(download(model, model->outputs[i].data, bytes, outputs[i].data));
  }
  return HEADRACE_OK;
}

const char *@{name}_details(const @{name}_model *model) {
  return model ? model->details : "";
}

const char *@{name}_message(int status) {
  return messages[status >= 0 && status < HEADRACE_STATUS_COUNT ? status : HEADRACE_STATUS_COUNT];
}

void @{name}_close(@{name}_model *model) {
  if (!model) return;
  if (model->queue) clFinish(model->queue);
  for (int i = 0; i < @{name}_OUTPUT_COUNT; i++) free(model->results[i]);
  for (int i = 0; i < REGIONS; i++) release(&model->regions[i]);
  for (int i = 0; model->kernels[i]; i++) clReleaseKernel(model->kernels[i]);
  if (model->program) clReleaseProgram(model->program);
  if (model->queue) clReleaseCommandQueue(model->queue);
  free(model);
}
