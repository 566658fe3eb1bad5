/* Writes through a mapping without a look at its status. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    volatile char *bytes = clEnqueueMapBuffer(queue, new_buffer(8), CL_TRUE, CL_MAP_WRITE, 0, 8, 0, NULL, NULL, NULL);
    clFinish(queue);
    return *bytes = 0;
}
