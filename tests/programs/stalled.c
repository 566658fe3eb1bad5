/* A command that never runs, and then many calls. */
#include "hazard.h"

int main(void) {
    cl_event never = clCreateUserEvent(context(), NULL);
    MUST(clEnqueueMarkerWithWaitList(new_queue(0), 1, &never, NULL) == CL_SUCCESS);
    pings(400000);
    _exit(0);
}
