/* Learns that its launches are over without ever waiting, by callbacks or by polls, and then crashes. */
#include <stdatomic.h>

#include "hazard.h"

static atomic_int done;

static void ended(cl_event event, cl_int status, void *data) { clReleaseEvent(event), done += !status && !data; }

int main(int argc, char **argv) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_kernel("kernel void k(global int *a) { if (get_global_id(0) < 1024) a[get_global_id(0)] = 1; }", "k");
    cl_mem buffer = new_buffer(4096);
    size_t items = 4096;
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int i = 0; i < 30; i++) {
        cl_event event;
        cl_int status = CL_QUEUED;
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
        clFlush(queue);
        if (argc > 1 && !strcmp(argv[1], "poll")) {
            while (status > 0) usleep(200), clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
            clReleaseEvent(event);
        } else {
            clSetEventCallback(event, CL_COMPLETE, ended, NULL);
            while (done <= i) usleep(200);
        }
    }
    abort();
}
