/* usage: launches COUNT ITEMS BATCH. Waits after each BATCH of launches, or never if it is 0.
 * With CLOCK_SPEED set, the monotonic clock runs that many times faster for the whole process. */
#include <sys/syscall.h>
#include <time.h>

#include "hazard.h"

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock != CLOCK_MONOTONIC || !getenv("CLOCK_SPEED")) return status;
    static long first;
    long now = time->tv_sec * 1000000000 + time->tv_nsec;
    if (!first) first = now;
    now = first + (now - first) * atol(getenv("CLOCK_SPEED"));
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return status;
}

static void on_message(const char *text, const void *detail, size_t size, void *data) {
    printf("%s %s %p %zu\n", (char *)data, text, detail, size);
}

int main(int argc, char **argv) {
    MUST(argc == 4);
    size_t count = atol(argv[1]), items = atol(argv[2]), batch = atol(argv[3]);
    cl_device_id id = device();
    cl_context own = clCreateContext(NULL, 1, &id, on_message, "message:", NULL);
    if (!own) return 1;
    const char *source = "kernel void even(global int *cells) {} kernel void odd(global int *cells) {}";
    cl_program program = clCreateProgramWithSource(own, 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    cl_kernel kernels[] = {clCreateKernel(program, "even", NULL), clCreateKernel(program, "odd", NULL)};
    cl_command_queue queue = clCreateCommandQueue(own, id, 0, NULL);
    for (int i = 0; i < 2; i++) {
        cl_mem cells = clCreateBuffer(own, CL_MEM_READ_WRITE, 600 << 10, NULL, NULL); /* allocates */
        clSetKernelArg(kernels[i], 0, sizeof cells, &cells);
    }
    for (size_t i = 0; i < count; i++) {
        clEnqueueNDRangeKernel(queue, kernels[i % 2], 1, NULL, &items, NULL, 0, NULL, NULL); /* launches */
        if (batch && i % batch == batch - 1) clFinish(queue);
    }
    return 0;
}
