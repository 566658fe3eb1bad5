/* Uses one variable as both the wait list and the new event. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    cl_event event;
    clEnqueueMarkerWithWaitList(queue, 0, NULL, &event);
    for (int i = 0; i < 3; i++) clEnqueueMarkerWithWaitList(queue, 1, &event, &event);
    return clFinish(queue);
}
