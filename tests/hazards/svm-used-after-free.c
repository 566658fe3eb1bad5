/* A kernel gets a shared pointer that was already freed.
 * facts: clSVMFree | peek
 */
#include "hazard.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, "kernel void peek(global const int *p, global int *out) { *out = p[100]; }", "peek");
    cl_mem out = new_buffer(ctx, 4);
    int *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, 4096, 0), got;
    clEnqueueSVMMemFill(queue, shared, &(int){1}, sizeof(int), 4096, 0, NULL, NULL);
    clFinish(queue);
#ifndef FIXED
    clSVMFree(ctx, shared);
#endif
    clSetKernelArgSVMPointer(kernel, 0, shared); /* FAILS */
    ARG(kernel, 1, out);
    LAUNCH(queue, kernel, 1);
    READ(queue, out, sizeof got, &got);
    return outcome(got, 1);
}
