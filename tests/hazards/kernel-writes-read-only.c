/* Two buffers swap roles in each step, but one was made CL_MEM_READ_ONLY. PoCL gives the right result anyway.
 * facts: CL_MEM_READ_ONLY | advance | next
 */
#include "hazard.h"

static const char *source =
    "kernel void advance(global const int *now, global int *next) {\n"
    "    next[get_global_id(0)] = now[get_global_id(0)] + 1;\n"
    "}\n";

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, source, "advance");
    int host[64] = {0};
#ifdef FIXED
    cl_mem_flags access = CL_MEM_READ_WRITE;
#else
    cl_mem_flags access = CL_MEM_READ_ONLY;
#endif
    cl_mem state[2] = {buffer_with(ctx, access | CL_MEM_COPY_HOST_PTR, sizeof host, host), new_buffer(ctx, sizeof host)};
    for (int step = 0; step < 4; step++) {
        ARG(kernel, 0, state[step % 2]);
        ARG(kernel, 1, state[1 - step % 2]);
        LAUNCH(queue, kernel, 64); /* FAILS */
    }
    READ(queue, state[0], sizeof host, host);
    return outcome(host[0], 4);
}
