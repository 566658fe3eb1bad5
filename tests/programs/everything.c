/* Does a little of everything that a baseline limits: each kind of transfer, a launch, a failure and leaks. */
#include "hazard.h"

int main(void) {
    static char host[100];
    cl_command_queue queue = new_queue(0);
    cl_mem from = new_buffer(sizeof host), to = new_buffer(sizeof host);
    cl_kernel kernel = new_kernel("kernel void spin(global float *x) { for (int n = 999; n--;) *x = sin(*x); }", "spin");
    clEnqueueWriteBuffer(queue, from, CL_TRUE, 0, sizeof host, host, 0, NULL, NULL);
    clEnqueueFillBuffer(queue, to, host, 1, 0, sizeof host, 0, NULL, NULL);
    clEnqueueCopyBuffer(queue, from, to, 0, 0, sizeof host, 0, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof to, &to);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, to, CL_TRUE, 0, sizeof host, host, 0, NULL, NULL);
    void *mapped = clEnqueueMapBuffer(queue, to, CL_TRUE, CL_MAP_READ, 0, sizeof host, 0, NULL, NULL, NULL);
    clEnqueueUnmapMemObject(queue, to, mapped, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, to, CL_TRUE, 1, sizeof host, host, 0, NULL, NULL);
    return clFinish(queue);
}
