/* One queue produces a buffer and another consumes it, with no event between them.
 * facts: produce | consume | queue#1 | queue#2
 */
#include "hazard.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue first = new_queue(ctx), second = new_queue(ctx);
    int host[256] = {0};
    cl_mem field = buffer_with(ctx, CL_MEM_COPY_HOST_PTR, sizeof host, host), out = new_buffer(ctx, sizeof host);
    cl_kernel produce = build_kernel(ctx, "kernel void produce(global int *f) { f[get_global_id(0)] = 21; }", "produce");
    cl_kernel consume = build_kernel(ctx,
        "kernel void consume(global const int *f, global int *o) { o[get_global_id(0)] = 2 * f[get_global_id(0)]; }",
        "consume");
    ARG(produce, 0, field);
    ARG(consume, 0, field);
    ARG(consume, 1, out);

    size_t global = 256;
    cl_event produced;
    keep_busy(ctx, first);
    clEnqueueNDRangeKernel(first, produce, 1, NULL, &global, NULL, 0, NULL, &produced);
    clFlush(first);
#ifdef FIXED
    clEnqueueNDRangeKernel(second, consume, 1, NULL, &global, NULL, 1, &produced, NULL);
#else
    clEnqueueNDRangeKernel(second, consume, 1, NULL, &global, NULL, 0, NULL, NULL); /* FAILS */
#endif
    READ(second, out, sizeof host, host);
    clFinish(first);
    return outcome(host[0], 42);
}
