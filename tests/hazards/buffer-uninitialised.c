/* A kernel reads a buffer that nothing has written.
 * facts: adapt | history
 */
#include "hazard.h"
#include <malloc.h>

static const char *source =
    "kernel void adapt(global const int *history, global int *out) {\n"
    "    out[get_global_id(0)] = history[get_global_id(0)] + 1;\n"
    "}\n";

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, source, "adapt");
    mallopt(M_PERTURB, 0x55); /* stands for a device whose fresh memory is dirty */
    int host[1024];
    cl_mem history = new_buffer(ctx, sizeof host), out = new_buffer(ctx, sizeof host);
#ifdef FIXED
    clEnqueueFillBuffer(queue, history, &(int){0}, sizeof(int), 0, sizeof host, 0, NULL, NULL);
#endif
    ARG(kernel, 0, history);
    ARG(kernel, 1, out);
    LAUNCH(queue, kernel, 1024); /* FAILS */
    READ(queue, out, sizeof host, host);
    return outcome(host[500], 1);
}
