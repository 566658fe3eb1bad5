/* usage: deferred now|late [leak|more]. Keeps a launch's buffer until its callback has run, as OpenCV does. The buffer is
   released at once if the callback runs on the main thread, and else at the next allocation. */
#include <stdatomic.h>

#include "hazard.h"

#define IS(name) (!strcmp(argv[argc - 1], #name))
#define OK(call) MUST((call) == CL_SUCCESS)

static struct job { cl_kernel kernel; cl_mem buffer; } jobs[2];
static pthread_t main_thread;
static atomic_int callbacks;

static void on_complete(cl_event event, cl_int status, void *data) {
    struct job *job = data;
    if (pthread_equal(pthread_self(), main_thread)) clReleaseMemObject(job->buffer), job->buffer = NULL;
    (void)status, clReleaseKernel(job->kernel), clReleaseEvent(event), callbacks++;
}

int main(int argc, char **argv) {
    const char *source = "kernel void mark(global int *x) { *x = 1; }";
    int is_late = !strcmp(argv[1], "late");
    main_thread = pthread_self();
    cl_command_queue queue = new_queue(0);
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    for (int frame = 0; frame < 4; frame++) {
        for (int i = 0; i < 2; i++) if (jobs[i].buffer) clReleaseMemObject(jobs[i].buffer);
        cl_event gate = clCreateUserEvent(context(), NULL), event;
        if (!is_late) clSetUserEventStatus(gate, CL_COMPLETE);
        for (struct job *job = jobs; job < jobs + 2; job++) {
            *job = (struct job){clCreateKernel(program, "mark", NULL), new_buffer(IS(more) ? 2048 : 1024)};
            if (IS(leak) && frame == 3) clCreateBuffer(context(), 0, 4, NULL, NULL);
            clSetKernelArg(job->kernel, 0, sizeof(cl_mem), &job->buffer);
            OK(clEnqueueNDRangeKernel(queue, job->kernel, 1, NULL, &(size_t){1}, NULL, 1, &gate, &event));
            if (!is_late) clWaitForEvents(1, &event);
            OK(clSetEventCallback(event, CL_COMPLETE, on_complete, job));
        }
        if (is_late) clSetUserEventStatus(gate, CL_COMPLETE);
        OK(clFinish(queue));
        while (callbacks < 2 * (frame + 1)) usleep(100);
        clReleaseEvent(gate);
    }
    return 0;
}
