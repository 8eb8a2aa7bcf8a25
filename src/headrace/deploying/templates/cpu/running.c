/* A parallel-for on pthreads. The workers spin, since a model's waves follow each other within microseconds, and they
 * live only while it runs. A program that waits for requests should let its workers sleep in between. */
static struct {
  void (*task)(void *job, int index);
  void *job;
  int unclaimed, unfinished, is_over;
} pool;

static void work_or_wait(unsigned *idle) {
  int left = __atomic_load_n(&pool.unclaimed, __ATOMIC_RELAXED);
  if (left > 0 &&
      __atomic_compare_exchange_n(&pool.unclaimed, &left, left - 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
    pool.task(pool.job, left - 1);
    __atomic_sub_fetch(&pool.unfinished, 1, __ATOMIC_RELEASE);
  } else if (++*idle % 1024 == 0) {
    sched_yield();
  }
}

static void *worker(void *unused) {
  unsigned idle = 0;
  while (!__atomic_load_n(&pool.is_over, __ATOMIC_RELAXED)) work_or_wait(&idle);
  return unused;
}

static void parallel_for(void *context, int count, void (*task)(void *job, int index), void *job) {
  unsigned idle = 0;
  (void)context;
  pool.task = task;
  pool.job = job;
  __atomic_store_n(&pool.unfinished, count - 1, __ATOMIC_RELAXED);
  __atomic_store_n(&pool.unclaimed, count - 1, __ATOMIC_RELEASE);
  task(job, count - 1);
  while (__atomic_load_n(&pool.unfinished, __ATOMIC_ACQUIRE)) work_or_wait(&idle);
}

static @{name}_model model;
static headrace_threads threads = {1, parallel_for, NULL};
static pthread_t *workers;
static void *arena;
static size_t arena_bytes;

#define OWN_OPTIONS "t:"
#define OWN_USAGE "[-t THREADS]"

static void take_option(int option, const char *value) {
  if (option == 't') threads.count = atoi(value);
}

static void check(int status) {
  if (status != HEADRACE_OK) fail("@name:", @{name}_message(status));
}

static void start(const char *weights_path, const headrace_tensor *inputs) {
  size_t bytes;
  const void *weights = map_file(weights_path, &bytes);
  check(@{name}_load(&model, weights, bytes));
  check(@{name}_arena_size(inputs, &threads, &arena_bytes));
  arena = allocate(arena_bytes);
  workers = (pthread_t *)allocate(threads.count * sizeof *workers);
  for (int i = 1; i < threads.count; i++)
    if (pthread_create(&workers[i], NULL, worker, NULL)) fail("cannot start", "a thread");
}

static void run(const headrace_tensor *inputs, headrace_tensor *outputs) {
  int status;
  while ((status = @{name}_run(&model, inputs, outputs, arena, &arena_bytes, &threads)) == HEADRACE_ARENA_TOO_SMALL) {
    free(arena);
    arena = allocate(arena_bytes);
  }
  check(status);
}

static void stop(void) {
  printf("arena: %zu bytes\n", arena_bytes);
  __atomic_store_n(&pool.is_over, 1, __ATOMIC_RELAXED);
  for (int i = 1; i < threads.count; i++) pthread_join(workers[i], NULL);
  free(workers);
  free(arena);
}
