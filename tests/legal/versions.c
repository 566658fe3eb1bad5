/* What these calls may do depends on the device's version, which the test sets. */
#include "legal.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_with(ctx, "kernel void k(int n) {}", "-cl-std=CL2.0");
    OK(clSetKernelArg(kernel, 0, sizeof(int), &(int){1}));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){100}, &(size_t){64}, 0, NULL, NULL));
    fail_with("clEnqueueNDRangeKernel", CL_INVALID_VALUE);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){0}, NULL, 0, NULL, NULL);
    fail_with("clCreateProgramWithIL", CL_INVALID_VALUE);
    clCreateProgramWithIL(ctx, "own language", 12, NULL);
}
