/* Runs one plan on the native runner, as runtime/executable.py does, so that a test can do so on another processor.
   plan.h gives the plan. Inputs are read from standard input, and results written to standard output. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "plan.h"

int headrace_run(int64_t *frame);
void headrace_open_pool(void *pool, int64_t threads);
void headrace_add_worker(void *pool, int64_t queue, void *memory);

int main(void) {
  static int64_t frame[FRAME_LENGTH];
  int64_t code[] = {WORDS};
  int64_t *buffers = frame + HEADER_LENGTH + 1;
  frame[HEADER_LENGTH] = BATCH;
  frame[FRAME] = (uintptr_t)frame;
  frame[CODE] = (uintptr_t)code;
  frame[SCRATCH] = (uintptr_t)malloc(SCRATCH_BYTES);
  frame[POOL] = (uintptr_t)calloc(1024 + 2 * 128, 1);
  frame[LASTING] = (uintptr_t)malloc(LASTING_BYTES);
  frame[STALE] = 1;
  if (SETUP(frame + FRAME, 0, NULL)) return 1;
  frame[ARENA] = (uintptr_t)malloc(frame[ARENA_BYTES]);
  SETUP(frame + FRAME, 0, NULL);

  for (int i = 0; i < INPUTS + RESULTS; i++) {
    buffers[i] = (uintptr_t)malloc(bytes[i]);
    if (i < INPUTS && fread((void *)(uintptr_t)buffers[i], 1, bytes[i], stdin) != bytes[i]) return 2;
  }
  headrace_open_pool((void *)(uintptr_t)frame[POOL], 2);
  headrace_add_worker((void *)(uintptr_t)frame[POOL], 1, malloc(64 + SCRATCH_BYTES));
  int status;
  while ((status = headrace_run(frame)) == 2) {}
  for (int i = INPUTS; i < INPUTS + RESULTS; i++) fwrite((void *)(uintptr_t)buffers[i], 1, bytes[i], stdout);
  return status;
}
