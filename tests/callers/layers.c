/* A program with a layer of its own over OpenCL, which it calls from two lines. */
#include "../programs/hazard.h"

__attribute__((noinline)) void gpu_fill(cl_command_queue queue, cl_mem buffer, size_t size) {
    MUST(clEnqueueFillBuffer(queue, buffer, "", 1, 0, size, 0, NULL, NULL) == CL_SUCCESS); /* inside */
}

int main(void) {
    cl_command_queue queue = new_queue(0);
    cl_mem small = new_buffer(100), large = new_buffer(5000);
    gpu_fill(queue, small, 100);  /* small */
    gpu_fill(queue, large, 5000); /* large */
    return clFinish(queue);
}
