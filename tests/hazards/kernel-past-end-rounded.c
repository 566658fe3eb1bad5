/* The global size is rounded up to the local size and the kernel has no guard: 1,024 items on 1,000 elements.
 * The driver's padding hides it, on PoCL and on NVIDIA.
 * facts: shuffle_weights | out | 1024 | 1000
 */
#include "hazard.h"

static const char *source =
    "kernel void shuffle_weights(global float *out, int count) {\n"
    "    int i = get_global_id(0);\n"
#ifdef FIXED
    "    if (i >= count) return;\n"
#endif
    "    out[i] = i;\n"
    "}\n";

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, source, "shuffle_weights");
    float host[1000];
    int count = 1000;
    cl_mem out = new_buffer(ctx, sizeof host);
    ARG(kernel, 0, out);
    ARG(kernel, 1, count);
    size_t local = 64, global = (count + local - 1) / local * local;
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL); /* FAILS */
    READ(queue, out, sizeof host, host);
    return outcome(host[999], 999);
}
