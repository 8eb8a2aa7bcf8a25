#define OWN_OPTIONS "d:p:"
#define OWN_USAGE "[-d DEVICE] [-p PROGRAM]"
#define MOST_DEVICES 64

static @{name}_model *model;
static int device_number;
static const char *program_path; /* by default @program, beside the weights */

static void take_option(int option, const char *value) {
  if (option == 'd') device_number = atoi(value);
  else program_path = value;
}

static void check(int status) {
  if (status == HEADRACE_OK) return;
  fprintf(stderr, "@name: %s\n%s\n", @{name}_message(status), @{name}_details(model));
  exit(1);
}

/* They are numbered from 0: GPUs, then accelerators, then processors. */
static cl_device_id find_device(int number) {
  const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
  cl_platform_id platforms[MOST_DEVICES];
  cl_device_id devices[MOST_DEVICES];
  cl_uint platform_count = 0, count;
  clGetPlatformIDs(MOST_DEVICES, platforms, &platform_count);
  for (int type = 0; type < 3 && number >= 0; type++) {
    for (cl_uint i = 0; i < platform_count && i < MOST_DEVICES; i++) {
      if (clGetDeviceIDs(platforms[i], types[type], MOST_DEVICES, devices, &count)) continue;
      if (number < (int)count && number < MOST_DEVICES) return devices[number];
      number -= (int)count;
    }
  }
  fail("cannot find", "that OpenCL device");
  return NULL;
}

static void start(const char *weights_path, const headrace_tensor *inputs) {
  const char *slash = strrchr(weights_path, '/');
  char *beside = (char *)allocate(strlen(weights_path) + sizeof "@program");
  sprintf(beside, "%.*s@program", slash ? (int)(slash + 1 - weights_path) : 0, weights_path);
  size_t weight_bytes, program_bytes;
  const void *weights = map_file(weights_path, &weight_bytes);
  const void *program = map_file(program_path ? program_path : beside, &program_bytes);
  free(beside);
  (void)inputs;

  cl_device_id device = find_device(device_number);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = context ? clCreateCommandQueue(context, device, 0, NULL) : NULL;
  if (!queue) fail("cannot use", "that OpenCL device");
  check(@{name}_open(&model, queue, program, program_bytes, weights, weight_bytes));
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}

static void run(const headrace_tensor *inputs, headrace_tensor *outputs) {
  check(@{name}_run(model, inputs, outputs));
}

static void stop(void) {
  @{name}_close(model);
}
