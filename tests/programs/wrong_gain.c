/* Passes an int for a float, which raises no error. */
#include "hazard.h"

int main(void) {
    cl_kernel kernel = new_kernel("kernel void scale(global float *x, float gain, int2 at, local char *tile) {}", "scale");
    cl_mem x = new_buffer(8000);
    int gain = 2, at[] = {-1, 7};
    size_t items = 2000;
    clSetKernelArg(kernel, 0, sizeof x, &x);
    clSetKernelArg(kernel, 1, sizeof gain, &gain);
    clSetKernelArg(kernel, 2, sizeof at, at);
    clSetKernelArg(kernel, 3, 8, NULL);
    cl_command_queue queue = new_queue(0);
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) | clFinish(queue);
}
