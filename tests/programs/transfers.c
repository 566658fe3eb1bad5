/* usage: transfers HABIT... Feeds a few kernels, and wastes time in each way that is named. */
#include "hazard.h"

enum { BYTES = 32 << 20 };
static char frame[BYTES], weights[BYTES];
static char **habits;

static int has(const char *habit) {
    for (char **named = habits; *named; named++)
        if (!strcmp(*named, habit)) return 1;
    return 0;
}

int main(int argc, char **argv) {
    habits = argv + (argc > 0);
    const char *source = "kernel void gain(global char *x, global const char *w) { x[get_global_id(0)] += *w; }";
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_kernel(source, "gain");
    cl_mem x = new_buffer(BYTES), w = new_buffer(BYTES);
    size_t items = 1024;
    clSetKernelArg(kernel, 0, sizeof x, &x);
    clSetKernelArg(kernel, 1, sizeof w, &w);
    memset(weights, 1, BYTES);
    for (int turn = 0; turn < 8; turn++) {
        /* New data comes in, which takes the host some time. */
        usleep(4000);
        memset(frame, turn, BYTES);
        for (int stage = 0; stage < 3; stage++) {
            if (has("repeated_upload") || turn + stage == 0)
                clEnqueueWriteBuffer(queue, w, CL_TRUE, 0, BYTES, weights, 0, NULL, NULL); /* repeated_upload */
            if (has("round_trip") || stage == 0)
                clEnqueueWriteBuffer(queue, x, CL_TRUE, 0, BYTES, frame, 0, NULL, NULL); /* round_trip */
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
            if (has("round_trip") || stage == 2) clEnqueueReadBuffer(queue, x, CL_TRUE, 0, BYTES, frame, 0, NULL, NULL);
        }
    }
    cl_command_queue pool[60];
    for (int i = 0; i < 60; i++) {
        pool[i] = clCreateCommandQueue(context(), device(), 0, NULL); /* queue_churn */
        if (has("queue_churn")) clEnqueueMarkerWithWaitList(pool[i], 0, NULL, NULL), clFinish(pool[i]), clReleaseCommandQueue(pool[i]);
    }
    for (int i = 0; i < 6 && has("repeated_build"); i++) new_kernel(source, "gain");
    return 0;
}
