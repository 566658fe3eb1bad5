/* The third launch gets an index from its data that crashes a CPU device. */
#include "../hazard.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, "kernel void scatter(global long *slots) { slots[slots[0]] = 0; }", "scatter");
    cl_kernel tidy = build_kernel(ctx, "kernel void tidy(void) {}", "tidy");
    for (int step = 1; step <= 3; step++) {
        cl_mem slots = buffer_with(ctx, CL_MEM_COPY_HOST_PTR, sizeof(cl_long), &(cl_long){step == 3 ? 1L << 50 : 0});
        cl_event start = clCreateUserEvent(ctx, NULL);
        ARG(kernel, 0, slots);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 1, &start, NULL);
        clEnqueueNDRangeKernel(queue, tidy, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        clSetUserEventStatus(start, CL_COMPLETE);
        clFinish(queue);
    }
    return 0;
}
