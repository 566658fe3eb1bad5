/* Launches three kernels. A wait confirms the first, the others are over when a buffer is released, and a later call
 * fails as if one of them had faulted. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    const char *names[] = {"innocent", "first", "second"};
    for (int i = 0; i < 3; i++) {
        char source[100];
        size_t one = 1;
        cl_event event;
        cl_int status = CL_QUEUED;
        sprintf(source, "kernel void %s() {}", names[i]);
        clEnqueueNDRangeKernel(queue, new_kernel(source, names[i]), 1, NULL, &one, NULL, 0, NULL, &event);
        if (i == 0) clFinish(queue);
        while (status > 0) clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    }
    setenv("SCRIPTED_FAULT", "1", 1);
    clFinish(queue);
}
