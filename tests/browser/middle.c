/* Does all its work in the middle of so many other calls that an export leaves most of them out. */
#include "../programs/hazard.h"

int main(void) {
    pings(200000);
    clFlush(NULL);
    pings(50000);
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(64);
    for (int turn = 0; turn < 8; turn++) {
        cl_kernel kernel = new_kernel("kernel void clear(global int *x) { *x = 0; }", "clear");
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &(int){0}, 0, NULL, NULL);
        clReleaseKernel(kernel);
        pings(5000);
    }
    pings(20000);
    return 0;
}
