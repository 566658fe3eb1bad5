/* Threads take jobs from one list, poll for each, and pass a struct whose padding is left to chance. */
#include <stdatomic.h>

#include "hazard.h"

static atomic_int next_job;
static cl_program program;

static void on_complete(cl_event event, cl_int status, void *done) { clReleaseEvent(event), atomic_store((atomic_int *)done, 1 + status); }

static void *work(void *unused) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = clCreateKernel(program, "job", NULL);
    for (int job; (job = next_job++) < 40;) {
        struct { char tag; long number; } task;
        memset(&task, getpid(), sizeof task);
        task.tag = 1, task.number = job;
        size_t items = 64 * (1 + job % 3);
        cl_mem buffer = new_buffer(1024 * (1 + job));
        cl_event event;
        atomic_int done = 0;
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
        clSetKernelArg(kernel, 1, sizeof task, &task);
        MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event) == CL_SUCCESS);
        for (cl_int status = CL_QUEUED; status > CL_COMPLETE; clFlush(queue), usleep(20)) {
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        }
        clSetEventCallback(event, CL_COMPLETE, on_complete, &done);
        while (!done) usleep(20);
        clReleaseMemObject(buffer);
    }
    clReleaseKernel(kernel), clReleaseCommandQueue(queue);
    return unused;
}

int main(void) {
    const char *source = "typedef struct { char tag; long number; } task; kernel void job(global int *x, task t) { x[get_global_id(0)] = t.number; }";
    program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return clReleaseProgram(program) | clReleaseContext(context());
}
