/* Like a video filter: each frame has several short transfers, and a long wait for a kernel. */
#include "../programs/hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_kernel("kernel void filter(global float *x) { for (int i = 0; i < 20000; i++) *x = sin(*x); }", "filter");
    cl_mem buffer = new_buffer(4);
    static const float pixel = 1;
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int frame = 0; frame < 1500; frame++) {
        for (int plane = 0; plane < 3; plane++) clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4, &pixel, 0, NULL, NULL);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        clFinish(queue);
    }
    return 0;
}
