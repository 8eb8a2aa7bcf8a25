/* Runs the model of `test_programs.py` at awkward addresses, from a program that keeps denormals. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "net.h"

#define ROWS 4096
#define REQUIRE(condition) \
  if (!(condition)) return printf("line %d\n", __LINE__), 1

/* Android's allocator puts a tag in a pointer's top byte, which makes it negative as a number. */
static void *awkward_memory(size_t bytes) {
  static uintptr_t hint = 0xA0000000u;
  uintptr_t address = (uintptr_t)mmap((void *)hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address < 0x80000000u || address == (uintptr_t)MAP_FAILED) abort();
  hint += 0x4000000;
  memset((void *)address, 0xFF, bytes);
#ifdef __aarch64__
  address |= (uintptr_t)0xB4 << 56;
#endif
  return (void *)address;
}

static int keeps_denormals(void) {
  volatile float tiny = 1e-40f, one = 1;
  return tiny * one != 0;
}

static int calls;

static void one_by_one(void *context, int count, void (*task)(void *, int), void *job) {
  for (int i = 0; i < count; i++) task(job, i), calls++;
  (void)context;
}

int main(int count, char **arguments) {
  void *weights = awkward_memory(1 << 20);
  static char file[1 << 20];
  size_t bytes = fread(file, 1, sizeof file, fopen(arguments[count - 1], "rb"));
  net_model model;
  REQUIRE(net_load(&model, memcpy(weights, file, bytes), bytes) == HEADRACE_OK);

  headrace_tensor inputs[2], outputs[net_OUTPUT_COUNT];
  memset(inputs, 0xFF, sizeof inputs); /* so that the padding after a short pointer is not zero */
  float *rows = inputs[0].data = awkward_memory(ROWS * 48 * sizeof(float));
  int64_t *offsets = inputs[1].data = awkward_memory(4096);
  inputs[0].shape[0] = ROWS, inputs[0].shape[1] = 48, inputs[1].shape[0] = 257;
  for (int i = 0; i < ROWS * 48; i++) rows[i] = i % 2 ? 1e-40f : i % 7 / 7.0f;
  for (int i = 0; i <= 256; i++) offsets[i] = i * (ROWS / 256);

  headrace_threads threads = {2, one_by_one, NULL};
  REQUIRE(net_arena_size(inputs, &threads, &bytes) == HEADRACE_OK);
  int status;
  do status = net_run(&model, inputs, outputs, (char *)awkward_memory(bytes + 1) + 1, &bytes, &threads);
  while (status == HEADRACE_ARENA_TOO_SMALL);
  REQUIRE(status == HEADRACE_OK && calls > 0 && keeps_denormals());
  for (int i = 0; i < ROWS * 48; i++) REQUIRE(((float *)outputs[0].data)[i] == (i % 2 ? 0 : 1024 * rows[i]));
  for (int i = 0; i < 256 * 16; i++) printf("%.9g\n", ((float *)outputs[2].data)[i]);

  inputs[0].shape[0] = 1 << 30;
  REQUIRE(net_arena_size(inputs, NULL, &bytes) == (sizeof(void *) == 4 ? HEADRACE_BAD_SHAPE : HEADRACE_OK));
  return 0;
}
