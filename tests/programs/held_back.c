/* usage: held_back COUNT. One command waits for a user event while COUNT others run on another queue. */
#include "hazard.h"

int main(int argc, char **argv) {
    cl_command_queue held = new_queue(0), busy = new_queue(0);
    cl_event gate = clCreateUserEvent(context(), NULL);
    MUST(clEnqueueMarkerWithWaitList(held, 1, &gate, NULL) == CL_SUCCESS);
    for (int i = 1; i <= atoi(argv[argc - 1]); i++) {
        MUST(clEnqueueMarkerWithWaitList(busy, 0, NULL, NULL) == CL_SUCCESS);
        if (i % 500 == 0) clFinish(busy);
    }
    clSetUserEventStatus(gate, CL_COMPLETE);
    return clFinish(busy) || clFinish(held);
}
