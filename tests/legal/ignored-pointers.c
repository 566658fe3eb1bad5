/* A driver that succeeds need not have read all that it was given. */
#include "legal.h"

#include <CL/cl_ext.h>
#include <sys/mman.h>

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    char *page = mmap(NULL, 2 * 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *closed = page + 65536;
    OK(mprotect(closed, 65536, PROT_NONE));

    cl_ulong *unended = (cl_ulong *)closed - 2;
    unended[0] = CL_SEMAPHORE_TYPE_KHR, unended[1] = CL_SEMAPHORE_TYPE_BINARY_KHR;
    void *semaphore = EXTENSION(void *, clCreateSemaphoreWithPropertiesKHR)(ctx, unended, NULL);
    cl_kernel kernel = build_with(ctx, "kernel void k(unknown_type value) {}", NULL);
    /* The second turn takes the hot path, where a function has one. */
    for (volatile int turn = 0; turn < 2; turn++) {
        OK(EXTENSION(cl_int, clEnqueueSignalSemaphoresKHR)(queue, 1, &semaphore, closed, 0, NULL, NULL));
        OK(EXTENSION(cl_int, clEnqueueWaitSemaphoresKHR)(queue, 1, &semaphore, closed, 0, NULL, NULL));
        OK(clGetKernelSubGroupInfo(kernel, NULL, CL_KERNEL_MAX_NUM_SUB_GROUPS, 8, closed, 0, NULL, NULL));
        OK(clSetKernelArg(kernel, 0, 1000, closed - 8));
    }
}
