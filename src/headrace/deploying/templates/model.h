/* @name, exported by headrace for @description. */
#ifndef @{name}_EXPORTED_H
#define @{name}_EXPORTED_H

#include <stddef.h>
#include <stdint.h>
@includes
#ifdef __cplusplus
extern "C" {
#endif

#ifndef HEADRACE_TYPES_1 /* the same in every model's header */
#define HEADRACE_TYPES_1

/* Row-major. Of an input, only the sizes within its rank are read. Of an output, those past its rank are 1. */
typedef struct headrace_tensor {
  void *data;
  int64_t shape[@most_axes];
} headrace_tensor;

typedef enum headrace_type {
@types
} headrace_type;

/* Describes an input or an output. */
typedef struct headrace_port {
  const char *name;
  headrace_type type;
  int element_bytes;
  int levels; /* if it holds the rows of sequences, so many tensors of offsets follow it, outermost first */
  int rank;
  int64_t shape[@most_axes]; /* -1 for a size that varies */
} headrace_port;

/* The caller's threads. parallel_for must call task(job, index) once for each index below its count, which is at most
 * the count here, and return when all have. They may run in any order, on any threads, or one after another. */
typedef struct headrace_threads {
  int count;
  void (*parallel_for)(void *context, int count, void (*task)(void *job, int index), void *job);
  void *context;
} headrace_threads;

enum {
@statuses
  HEADRACE_STATUS_COUNT
};

#endif

#define @{name}_INPUT_COUNT @input_count
#define @{name}_OUTPUT_COUNT @output_count

/* For arrays of headrace_port. */
#define @{name}_INPUTS { \
@{inputs}}
#define @{name}_OUTPUTS { \
@{outputs}}

@functions

/* A constant string, for any number. */
const char *@{name}_message(int status);

#ifdef __cplusplus
}
#endif

#endif
