/* Makes traces of awkward shapes for the readers.
 * usage: shapes MODE COUNT; makes about COUNT calls.
 *   threads   256 threads set arguments and ask for sizes
 *   objects   buffers and user events come and go, with up to 100,000 alive
 *   kernels   2,000 kernels are launched in turn over no items, each with an event
 *   failures  every call fails, from 64 stacks, with changing values
 *   ranks     64 processes set arguments and write buffers
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 256, ALIVE = 100000, KERNELS = 2000, RANKS = 64 };
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static long count;

static void set_up(int kernels) {
    static char text[KERNELS * 80];
    const char *source = text;
    cl_platform_id platform;
    cl_device_id device;
    for (int i = 0, end = 0; i < kernels; i++) end += sprintf(text + end, "kernel void k%d(global int *x, int n) { *x = n; }\n", i);
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) exit(1);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "", NULL, NULL)) exit(1);
}

static cl_mem new_buffer(size_t size) { return clCreateBuffer(context, 0, size, NULL, NULL); }

static void *thread(void *unused) {
    cl_kernel kernel = clCreateKernel(program, "k0", NULL);
    cl_mem buffer = new_buffer(64);
    size_t size;
    for (int i = 0; i < count / THREADS; i += 2) {
        clSetKernelArg(kernel, 1, sizeof i, &i);
        clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    }
    return unused;
}

static void objects(void) {
    static cl_mem buffers[ALIVE];
    for (long i = 0; i < count; i += 5) {
        cl_mem *slot = &buffers[random() % ALIVE];
        if (*slot) clReleaseMemObject(*slot);
        *slot = new_buffer(16 + random() % 1000);
        cl_event event = clCreateUserEvent(context, NULL);
        clSetUserEventStatus(event, CL_COMPLETE);
        clReleaseEvent(event);
    }
}

static void kernels(void) {
    static cl_kernel all[KERNELS];
    cl_mem buffer = new_buffer(64);
    size_t items = 0;
    clCreateKernelsInProgram(program, KERNELS, all, NULL);
    for (int i = 0; i < count / 4; i++) {
        cl_event event;
        clSetKernelArg(all[i % KERNELS], 0, sizeof buffer, &buffer);
        clSetKernelArg(all[i % KERNELS], 1, sizeof i, &i);
        if (clEnqueueNDRangeKernel(queue, all[i % KERNELS], 1, NULL, &items, NULL, 0, NULL, &event)) exit(1);
        clReleaseEvent(event);
        if (i % 100 == 99) clFinish(queue);
    }
}

/* Each bit of `path` chooses one of two return addresses. */
static __attribute__((noinline)) int fail_along(cl_kernel kernel, unsigned path, int depth) {
    volatile int status;
    if (depth == 0) return status = clSetKernelArg(kernel, 2 + path % 5, sizeof path, &path);
    if (path & 1) return status = fail_along(kernel, path >> 1, depth - 1) + 0x100, status - 0x100;
    return status = fail_along(kernel, path >> 1, depth - 1), status;
}

static void rank(void) {
    cl_kernel kernel = clCreateKernel(program, "k0", NULL);
    cl_mem buffer = new_buffer(64);
    for (int i = 0; i < count / RANKS; i++) {
        if (i % 100 == 99) clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof i, &i, 0, NULL, NULL);
        else clSetKernelArg(kernel, 1, sizeof i, &i);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: shapes MODE COUNT\n"), 2;
    const char *mode = argv[1];
    count = atol(argv[2]);
    if (!strcmp(mode, "ranks")) {
        for (int i = 0; i < RANKS; i++) {
            if (fork() == 0) return set_up(1), rank(), 0;
        }
        while (wait(NULL) > 0) {}
        return 0;
    }
    set_up(strcmp(mode, "kernels") ? 1 : KERNELS);
    if (!strcmp(mode, "threads")) {
        pthread_t ids[THREADS];
        for (int i = 0; i < THREADS; i++) pthread_create(&ids[i], NULL, thread, NULL);
        for (int i = 0; i < THREADS; i++) pthread_join(ids[i], NULL);
    } else if (!strcmp(mode, "objects")) {
        objects();
    } else if (!strcmp(mode, "kernels")) {
        kernels();
    } else if (!strcmp(mode, "failures")) {
        cl_kernel kernel = clCreateKernel(program, "k0", NULL);
        for (long i = 0; i < count; i++) fail_along(kernel, i, 6);
    } else {
        return fprintf(stderr, "unknown mode %s\n", mode), 2;
    }
    return 0;
}
