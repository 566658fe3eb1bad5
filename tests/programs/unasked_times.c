/* Asks for the times of a command whose queue has no profiling. */
#include "hazard.h"

int main(void) {
    cl_event event;
    cl_ulong time;
    clEnqueueReadBuffer(new_queue(0), new_buffer(8), CL_TRUE, 0, 8, &time, 0, NULL, &event);
    printf("%d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
}
