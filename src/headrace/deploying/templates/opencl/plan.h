/* What @{name}_host.c runs, and the kernels that it runs on the host. It is for that file alone. */
#define IS_FPGA @is_fpga

/* A SLOT is a word of the frame, which holds a run's sizes and addresses. */
enum {
@constants
};

typedef struct argument {
  enum { VALUE, READ, WRITTEN } kind; /* the last two are buffers */
  int slot;
  int count_slot; /* or WHOLE_HEAP */
  int element_bytes;
} argument;

typedef struct step {
  enum { END, JUMP, ON_HOST, ON_DEVICE } kind;
  int slot; /* the number of tasks; a jump is taken if it is zero */
  int target; /* a kernel, or a step */
  int first_argument, arguments, can_fail;
} step;

static const step steps[] = {
@steps};

static const argument arguments[] = {
@arguments};

static const struct {
  const char *name;
  size_t items;
} device_kernels[] = {
@device_kernels  {NULL, 0}
};

static const int input_slots[] = {@{input_slots}0};

static const char *const messages[] = {
@messages};

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-label"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#endif

@prelude@host_text
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

static void (*const host_kernels[])(i32 *failed, const i64 *arguments, i64 task) = {
@host_kernels};
