/* Each function returns HEADRACE_OK or the reason why not. None allocates memory or starts a thread. */

typedef struct @{name}_model {
  const void *weights;
} @{name}_model;

/* Checks the contents of @name.weights, and keeps only the pointer. They may be read-only, and must stay while the
 * model is used. They must be aligned to 8 bytes, and are read fastest if aligned to 64. */
int @{name}_load(@{name}_model *model, const void *weights, size_t bytes);

/* The size of arena for inputs of these shapes, whose data it does not read. Threads may be NULL, for one. */
int @{name}_arena_size(const headrace_tensor *inputs, const headrace_threads *threads, size_t *bytes);

/* Fills in the outputs, whose data are in the arena until it is next used. The arena is *bytes of any memory.
 *
 * On HEADRACE_ARENA_TOO_SMALL, *bytes becomes the size to try. Where the data decide how much memory is needed, that
 * can happen more than once, and with the size that @{name}_arena_size gave.
 *
 * Any number of threads may run one model at once, each with its own arena. */
int @{name}_run(const @{name}_model *model, const headrace_tensor *inputs, headrace_tensor *outputs, void *arena,
    size_t *bytes, const headrace_threads *threads);
