/* One thread at a time may use a model. Each function that returns an int gives HEADRACE_OK or the reason why not. */
typedef struct @{name}_model @{name}_model;

/* The queue must run its commands in order. The program is @program_is, and the weights are the
 * contents of @name.weights, aligned to 8 bytes. Neither is needed once this returns.
 *
 * Even if it fails, *model may be asked for details, and must be closed. */
int @{name}_open(@{name}_model **model, cl_command_queue queue, const void *program, size_t program_bytes,
    const void *weights, size_t weight_bytes);

/* Inputs and outputs are in the host's memory. The outputs' data are the model's, and last until the next run has
 * ended, so they can be its inputs. The model keeps as much of the device's memory as its largest run has needed. */
int @{name}_run(@{name}_model *model, const headrace_tensor *inputs, headrace_tensor *outputs);

/* More about the latest failure, such as the driver's code or the compiler's log. It may be empty. */
const char *@{name}_details(const @{name}_model *model);

void @{name}_close(@{name}_model *model);
