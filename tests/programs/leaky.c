/* Leaks in a loop, through a retain, and once at the end. The rest is released. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    clCreateBuffer(context(), 0, 1 << 20, NULL, NULL); /* once */
    clSVMFree(context(), clSVMAlloc(context(), CL_MEM_READ_WRITE, 64, 0));
    clSVMAlloc(context(), CL_MEM_READ_WRITE, 100, 0);
    for (int frame = 0; frame < 20; frame++) {
        cl_mem buffer = clCreateBuffer(context(), 0, 256, NULL, NULL); /* looped */
        clRetainMemObject(buffer); /* retained */
        clEnqueueFillBuffer(queue, buffer, &frame, 4, 0, 256, 0, NULL, NULL);
        clReleaseMemObject(buffer);
        clReleaseMemObject(new_buffer(64));
    }
    clFinish(queue);
    return clReleaseCommandQueue(queue) | clReleaseContext(context());
}
