/* AMD gives 256 for CL_DEVICE_MAX_WORK_GROUP_SIZE, but runs a kernel whose CL_KERNEL_WORK_GROUP_SIZE is 1024. */
#include "legal.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_with(ctx, "__attribute__((reqd_work_group_size(1024,1,1))) kernel void k(int n) {}", NULL);
    size_t largest[] = {1024}, beyond[] = {1024, 2};
    OK(clSetKernelArg(kernel, 0, sizeof(int), &(int){1}));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, largest, largest, 0, NULL, NULL));
    OK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, beyond, beyond, 0, NULL, NULL)); /* WRONG: 2048 work-items | is 1024 | kernel=kernel#1 "k" */
}
