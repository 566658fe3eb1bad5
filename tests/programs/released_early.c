/* Makes twenty buffers of 1 MiB, one after another, and releases each while something may still need it. */
#include "hazard.h"

int main(int argc, char **argv) {
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    cl_command_queue queue = new_queue(0);
    cl_mem total = new_buffer(1 << 20);
    cl_event gate = clCreateUserEvent(context(), NULL);
    cl_buffer_region region = {0, 64};
    if (IS("queued") || IS("unused")) clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL);
    for (int i = 0; i < 20; i++) {
        cl_mem part = new_buffer(1 << 20);
        if (IS("sub-buffer")) MUST(clCreateSubBuffer(part, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL));
        else if (IS("unused")) clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL);
        else clEnqueueCopyBuffer(queue, part, total, 0, 0, 1 << 20, 0, NULL, NULL);
        clReleaseMemObject(part);
        if (IS("finished")) clFinish(queue);
    }
    clSetUserEventStatus(gate, CL_COMPLETE);
    return clFinish(queue);
}
