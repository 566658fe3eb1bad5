/* usage: habits HABIT. Wastes time in the way that the advice of that name is about, or in none. */
#include "hazard.h"

#include <time.h>

#define IS(name) (!strcmp(argv[argc - 1], #name))

static const char *source = "kernel void spin(global float *x, int n) { float y = get_global_id(0); while (n--) y = sin(y); *x = y; }";
static cl_command_queue queue;
static cl_kernel kernel;

static void launch(size_t global, size_t local, int turns) {
    clSetKernelArg(kernel, 1, sizeof turns, &turns);
    MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL) == CL_SUCCESS); /* small_launch odd_local_size */
}

static long micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv) {
    static char host[96 << 20];
    cl_mem buffer = new_buffer(1 << 16);
    queue = new_queue(0), kernel = new_kernel(source, "spin");
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int i = 0; i < 20000 && IS(wait_after_every_launch); i++) launch(64, 8, 0), clFinish(queue); /* wait_after_every_launch */
    for (int i = 0; i < 20000 && IS(tiny_transfers); i++) clEnqueueWriteBuffer(queue, buffer, CL_TRUE, i, 4, host, 0, NULL, NULL); /* tiny_transfers */
    for (int i = 0; i < 12 && IS(buffer_churn); i++) clReleaseMemObject(clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR, sizeof host, host, NULL)); /* buffer_churn */
    for (int i = 0; i < 30 && IS(repeated_build); i++) new_kernel(source, "spin");
    /* The host works for as long as the device did, however loaded the machine is. */
    for (long i = 0, turn = 8000; i < 40 && IS(device_idle); i++) {
        usleep(turn);
        long began = micros();
        clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL); /* device_idle */
        launch(1024, 64, 1000), clFinish(queue);
        if (i > 0) turn = micros() - began;
    }
    for (int i = 0; i < 20 && IS(small_launch); i++) launch(64, 64, 10000);
    for (int i = 0; i < 20 && IS(odd_local_size); i++) launch(1152, 9, 1000);
    for (int i = 0; i < 10 && IS(none); i++) launch(4096, 64, 4000), clFinish(queue);
    return clFinish(queue);
}
