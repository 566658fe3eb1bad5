/* Never ends, for the reason that its argument names. It prints a line once that is plain to see. */
#include "hazard.h"

static void ignore(cl_event event, cl_int status, void *data) { (void)event, (void)status, (void)data; }

int main(int argc, char **argv) {
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    cl_command_queue queue = new_queue(0);
    cl_event gate = clCreateUserEvent(context(), NULL), event, all[600];
    if (IS("long-list")) {
        for (int i = 0; i < 600; i++) {
            all[i] = clCreateUserEvent(context(), NULL);
            if (i != 500) clSetUserEventStatus(all[i], CL_COMPLETE);
        }
        say("stuck");
        clWaitForEvents(600, all);
    }
    clEnqueueMarkerWithWaitList(queue, !IS("unflushed"), IS("unflushed") ? NULL : &gate, &event);
    if (IS("failed")) clSetUserEventStatus(event = gate, -5);
    if (IS("finished")) {
        cl_int status;
        for (int i = 0; i < 5; i++) clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        clSetUserEventStatus(gate, CL_COMPLETE), clFinish(queue);
    }
    if (IS("callback")) clSetEventCallback(event, CL_COMPLETE, ignore, NULL);
    if (IS("callback") || IS("finished")) say("stuck"), pause();
    for (cl_int status = CL_QUEUED, turn = 0; status != CL_COMPLETE; usleep(1000)) {
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL); /* POLL */
        if (++turn == 200) say("stuck");
    }
}
