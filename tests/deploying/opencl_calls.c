/* Uses the OpenCL library of `tagger` as a program might, rightly and wrongly, and prints each status. */
#include "net.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *contents(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  char *data = malloc(1 << 22);
  *bytes = fread(data, 1, 1 << 22, file);
  fclose(file);
  return data;
}

static net_model *model;

static void say(const char *what, int status) {
  printf("%s: %d %.30s\n", what, status, net_details(model));
}

static void reopen(const char *what, cl_command_queue queue, const char *program, const char *weights, size_t bytes) {
  net_close(model);
  say(what, net_open(&model, queue, program, strlen(program), weights, bytes));
}

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_command_queue unordered = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);

  size_t length, bytes;
  char *program = contents("net.cl", &length), *weights = contents("net.weights", &bytes);
  program[length] = '\0';
  int64_t ids[] = {1, 2, 3}, offsets[] = {0, 1, 3};
  headrace_tensor inputs[] = {{ids, {3, 1}}, {offsets, {3}}}, outputs[net_OUTPUT_COUNT];

  reopen("no queue", NULL, program, weights, bytes);
  reopen("unordered", unordered, program, weights, bytes);
  reopen("cut off", queue, program, weights, bytes - 64);
  reopen("other kernels", queue, "__kernel void other(__global int *x) { *x = 0; }", weights, bytes);
  say("not open", net_run(model, inputs, outputs));
  reopen("open", queue, program, weights, bytes);
  memset(weights, 0, bytes);
  clReleaseCommandQueue(queue);

  say("run", net_run(model, inputs, outputs));
  float first[3 * 16];
  memcpy(first, outputs[0].data, sizeof first);
  ids[1] = 20;
  say("bad id", net_run(model, inputs, outputs));
  ids[1] = 2, offsets[1] = 4;
  say("bad offsets", net_run(model, inputs, outputs));
  offsets[1] = 1, inputs[0].shape[1] = 2;
  say("bad shape", net_run(model, inputs, outputs));
  inputs[0].shape[1] = 1;
  say("no outputs", net_run(model, inputs, NULL));
  inputs[1].data = outputs[1].data;
  say("fed back", net_run(model, inputs, outputs));
  printf("same: %d\n", !memcmp(first, outputs[0].data, sizeof first));
  net_close(model);
  return 0;
}
