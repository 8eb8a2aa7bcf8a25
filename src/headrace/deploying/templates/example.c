/* Runs @name on inputs from files, or on inputs that it makes up. */
#define _POSIX_C_SOURCE 200809L
#include "@name.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const headrace_port input_ports[] = @{name}_INPUTS, output_ports[] = @{name}_OUTPUTS;
static const int64_t usual_shapes[][@most_axes] = {@example_shapes};

static void fail(const char *problem, const char *subject) {
  fprintf(stderr, "%s %s\n", problem, subject);
  exit(1);
}

static void *allocate(size_t bytes) {
  void *memory = calloc(bytes + !bytes, 1);
  if (!memory) fail("out of", "memory");
  return memory;
}

static void *map_file(const char *path, size_t *bytes) {
  struct stat about;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &about)) fail("cannot open", path);
  *bytes = (size_t)about.st_size;
  void *data = *bytes ? mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0) : allocate(0);
  if (data == MAP_FAILED) fail("cannot read", path);
  close(file);
  return data;
}

@running

static size_t element_count(const headrace_port *port, const headrace_tensor *tensor) {
  size_t count = 1;
  double bytes = port->element_bytes;
  for (int axis = 0; axis < port->rank; axis++) {
    count *= (size_t)tensor->shape[axis];
    bytes *= (double)tensor->shape[axis];
  }
  if (bytes > (double)(SIZE_MAX / 2)) fail("too many elements in", port->name);
  return count;
}

/* Takes the shape off the end of an argument, and leaves the file's name. */
static void read_shape(char *argument, const headrace_port *port, headrace_tensor *tensor) {
  char *next = strrchr(argument, ':');
  if (!next || (!port->rank && next[1])) return;
  *next = '\0';
  for (int axis = 0; axis < port->rank; axis++) {
    char *first = next + 1;
    tensor->shape[axis] = strtoll(first, &next, 10);
    char follower = axis + 1 < port->rank ? ',' : '\0';
    if (next == first || *next != follower || tensor->shape[axis] < 0)
      fail("expected a size for each axis of", port->name);
  }
}

/* Floats from 0 to 1, and zeros of any other type. */
static void make_up(const headrace_port *port, headrace_tensor *tensor) {
  size_t count = element_count(port, tensor);
  tensor->data = allocate(count * port->element_bytes);
  if (port->type != HEADRACE_FLOAT32) return;
  for (size_t i = 0; i < count; i++) ((float *)tensor->data)[i] = i * 37 % 101 / 101.0f;
}

static void cut_evenly(headrace_tensor *offsets, int64_t items) {
  for (int64_t i = 1; i < offsets->shape[0]; i++) ((int64_t *)offsets->data)[i] = items * i / (offsets->shape[0] - 1);
}

static void read_inputs(char **arguments, int given, headrace_tensor *inputs) {
  for (int i = 0, rows = 0; i < @{name}_INPUT_COUNT; i++) {
    const headrace_port *port = &input_ports[i];
    size_t bytes;
    if (i > rows + input_ports[rows].levels) rows = i;
    if (i < given && arguments[i][0]) {
      inputs[i].data = map_file(arguments[i], &bytes);
      if (bytes != element_count(port, &inputs[i]) * port->element_bytes) fail("the shape does not fit", arguments[i]);
    } else {
      make_up(port, &inputs[i]);
      int is_innermost = i == rows + input_ports[rows].levels;
      if (i > rows) cut_evenly(&inputs[i], is_innermost ? inputs[rows].shape[0] : inputs[i + 1].shape[0] - 1);
    }
  }
}

static void write_output(const char *prefix, int number, const headrace_tensor *tensor) {
  const headrace_port *port = &output_ports[number];
  size_t count = element_count(port, tensor);
  char *path = (char *)allocate(strlen(prefix) + 16);
  sprintf(path, "%s%d.bin", prefix, number);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(tensor->data, port->element_bytes, count, file) != count || fclose(file))
    fail("cannot write", path);
  free(path);
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static int compare_times(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static const char usage[] =
    OWN_USAGE " [-r RUNS] [-o PREFIX] WEIGHTS [[FILE]:SHAPE | FILE]...\n"
    "  Each input is a file of raw elements, as in image.bin:1,3,224,224. With no file, it is made up.\n"
    "  With -o, the outputs are written to PREFIX0.bin, PREFIX1.bin and so on.";

int main(int count, char **arguments) {
  static headrace_tensor inputs[@{name}_INPUT_COUNT + 1], outputs[@{name}_OUTPUT_COUNT];
  const char *prefix = NULL;
  int runs = 1;
  for (int option; (option = getopt(count, arguments, OWN_OPTIONS "r:o:")) != -1;) {
    if (option == 'r') runs = atoi(optarg);
    else if (option == 'o') prefix = optarg;
    else if (option != '?') take_option(option, optarg);
    else fail("usage: example", usage);
  }
  int given = count - optind - 1;
  if (given < 0 || given > @{name}_INPUT_COUNT || runs < 1) fail("usage: example", usage);

  for (int i = 0; i < @{name}_INPUT_COUNT; i++) {
    for (int axis = 0; axis < input_ports[i].rank; axis++) inputs[i].shape[axis] = usual_shapes[i][axis];
    if (i < given) read_shape(arguments[optind + 1 + i], &input_ports[i], &inputs[i]);
  }
  start(arguments[optind], inputs);
  read_inputs(arguments + optind + 1, given, inputs);

  double *times = (double *)allocate(runs * sizeof *times);
  for (int i = 0; i < runs; i++) {
    double began = milliseconds();
    run(inputs, outputs);
    times[i] = milliseconds() - began;
  }
  for (int i = 0; i < @{name}_OUTPUT_COUNT; i++) {
    printf("output %d: [", i);
    for (int axis = 0; axis < output_ports[i].rank; axis++)
      printf(axis ? ", %lld" : "%lld", (long long)outputs[i].shape[axis]);
    printf("] %s\n", output_ports[i].name);
    if (prefix) write_output(prefix, i, &outputs[i]);
  }
  qsort(times, runs, sizeof *times, compare_times);
  printf("median: %.4f ms\n", times[runs / 2]);
  free(times);
  stop();
  return 0;
}
