/* usage: shared_jobs SCHEDULE [larger]. Two workers share six jobs. The schedule's digits say which gets each. */
#include "hazard.h"

static const char *schedule;
static int is_larger;
static cl_mem inputs[6];
static struct worker { char digit; pthread_t thread; cl_command_queue queue; cl_kernel kernels[2]; } workers[2];

static void *work(void *data) {
    struct worker *worker = data;
    for (int job = 0; job < 6; job++) {
        if (schedule[job] != worker->digit) continue;
        cl_kernel kernel = worker->kernels[job % 2];
        size_t items = is_larger && job == 4 ? 2 : 1;
        clSetKernelArg(kernel, 0, sizeof(cl_mem), &inputs[job]);
        MUST(clEnqueueNDRangeKernel(worker->queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL) == CL_SUCCESS);
        clFinish(worker->queue);
    }
    return NULL;
}

int main(int argc, char **argv) {
    const char *source = "kernel void even(global int *x) {} kernel void odd(global int *x) {}";
    schedule = argv[1], is_larger = argc > 2;
    for (int job = 0; job < 6; job++) inputs[job] = new_buffer(64);
    for (int i = 0; i < 2; i++) {
        workers[i].digit = '0' + i, workers[i].queue = new_queue(0);
        workers[i].kernels[0] = new_kernel(source, "even"), workers[i].kernels[1] = new_kernel(source, "odd");
    }
    for (int i = 0; i < 2; i++) pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    for (int i = 0; i < 2; i++) pthread_join(workers[i].thread, NULL);
    return 0;
}
