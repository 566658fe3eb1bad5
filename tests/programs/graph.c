/* Diamonds of commands on an out-of-order queue, each read back through a second queue. Prints each
 * kernel's duration as its own event gives it. */
#include "hazard.h"

int main(void) {
    cl_command_queue wide = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE), plain = new_queue(0);
    cl_kernel kernel = new_kernel("kernel void spin(global float *x, local float *tile, int n) { while (n--) *x = sin(*x); }", "spin");
    static char host[1 << 17];
    cl_mem buffers[] = {new_buffer(sizeof host), new_buffer(sizeof host)};
    size_t one = 1;
    for (int round = 0, turns = 20000; round < 10; round++) {
        cl_event written, sides[2], joined;
        clEnqueueWriteBuffer(wide, buffers[0], CL_FALSE, 0, sizeof host, host, 0, NULL, &written);
        for (int side = 0; side < 2; side++) {
            clSetKernelArg(kernel, 0, sizeof *buffers, &buffers[side]);
            clSetKernelArg(kernel, 1, 512, NULL);
            clSetKernelArg(kernel, 2, sizeof turns, &turns);
            MUST(clEnqueueNDRangeKernel(wide, kernel, 1, NULL, &one, &one, 1, &written, &sides[side]) == CL_SUCCESS);
        }
        clEnqueueMarkerWithWaitList(wide, 2, sides, &joined);
        clFlush(wide);
        clEnqueueReadBuffer(plain, buffers[1], CL_TRUE, 0, 4, host, 1, &joined, NULL);
        for (int side = 0; side < 2; side++) {
            cl_ulong start, end;
            clGetEventProfilingInfo(sides[side], CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
            clGetEventProfilingInfo(sides[side], CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
            printf("%lu\n", end - start);
            clReleaseEvent(sides[side]);
        }
        clReleaseEvent(written), clReleaseEvent(joined);
    }
    clFinish(wide);
    return clReleaseMemObject(buffers[0]) | clReleaseMemObject(buffers[1]);
}
