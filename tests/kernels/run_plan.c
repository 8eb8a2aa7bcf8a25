/* Runs one plan on the native runner, as runtime/executable.py does, so that a test can do so on another processor.
   plan.h gives the plan. It reads the inputs and constants, and writes the frame, the results and the inputs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "plan.h"

int headrace_run(int64_t *frame);
void headrace_open_pool(void *pool, int64_t threads);
void headrace_add_worker(void *pool, int64_t queue, void *memory);

#define HEAP_BYTES (64 << 20)
#define AT(slot) ((void *)(uintptr_t)frame[slot])
#define MAKE(slot, bytes) frame[slot] = (uintptr_t)malloc(bytes)
#define READ(slot, bytes) if (MAKE(slot, bytes), fread(AT(slot), 1, bytes, stdin) != bytes) abort()
#define WRITE(slot, bytes) fwrite(AT(slot), 1, bytes, stdout)

int main(void) {
  static int64_t frame[FRAME_LENGTH] = {SIZES};
  int64_t code[] = {WORDS};
  frame[FRAME] = (uintptr_t)frame;
  frame[CODE] = (uintptr_t)code;
  frame[POOL] = (uintptr_t)calloc(1024 + 2 * 128, 1);
  frame[STALE] = 1;
  MAKE(SCRATCH, SCRATCH_BYTES);
  MAKE(LASTING, LASTING_BYTES);
  if (SETUP(frame + FRAME, 0, NULL)) abort();
  MAKE(ARENA, frame[ARENA_BYTES] + HEAP_BYTES);
  SETUP(frame + FRAME, 0, NULL);
  frame[HEAP] = frame[ARENA_END] = (frame[ARENA] + frame[ARENA_BYTES] + HEAP_BYTES) / 64 * 64;
  EACH_GIVEN(READ)
  EACH_OWN_RESULT(MAKE)

  headrace_open_pool(AT(POOL), 2);
  headrace_add_worker(AT(POOL), 1, malloc(64 + SCRATCH_BYTES));
  int status;
  while ((status = headrace_run(frame)) == 2) {}
  if (status) return status;
  fwrite(frame, sizeof frame, 1, stdout);
  EACH_RESULT(WRITE)
  EACH_GIVEN(WRITE)
  return 0;
}
