/* Makes traces of correct launches whose order takes work to follow.
 * usage: hazards MODE COUNT; makes about COUNT calls.
 *   one      one queue, two buffers that swap roles
 *   slices   one queue, and an offset that changes with each launch
 *   queues   1,000 queues, each with its own output, share one input
 *   ring     1,000 queues hand one buffer on, through events
 *   unordered  an out-of-order queue writes slices side by side, between barriers
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUES = 1000, ITEMS = 16, SLICES = 200, WAIT_EVERY = 5000 };
static cl_context context;
static cl_command_queue queues[QUEUES];
static cl_mem buffers[QUEUES + 1];
static cl_kernel kernel;

static void set_up(int count, cl_command_queue_properties properties) {
    static int zeros[ITEMS * SLICES];
    const char *source = "kernel void advance(global const int *in, global int *out, int start, int end) {\n"
                         "    int i = start + get_global_id(0);\n"
                         "    if (i < end) out[i] = in[i] + 1;\n"
                         "}\n";
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) exit(1);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (int i = 0; i < count; i++) queues[i] = clCreateCommandQueue(context, device, properties, NULL);
    for (int i = 0; i <= count; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    }
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "", NULL, NULL)) exit(1);
    kernel = clCreateKernel(program, "advance", NULL);
    clSetKernelArg(kernel, 2, sizeof(int), &(int){0});
    clSetKernelArg(kernel, 3, sizeof(int), &(int){ITEMS * SLICES});
}

static void launch(int queue, int in, int out, cl_event *after, cl_event *event) {
    size_t items = ITEMS;
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[in]);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[out]);
    if (clEnqueueNDRangeKernel(queues[queue], kernel, 1, NULL, &items, NULL, after != NULL, after, event)) exit(1);
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: hazards MODE COUNT\n"), 2;
    const char *mode = argv[1];
    int is_ring = !strcmp(mode, "ring"), is_unordered = !strcmp(mode, "unordered");
    int has_slices = is_unordered || !strcmp(mode, "slices"), count = is_ring || !strcmp(mode, "queues") ? QUEUES : 1;
    long launches = atol(argv[2]) / (is_ring || has_slices ? 4 : 3);
    cl_event last = NULL, event;
    set_up(count, is_unordered ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    for (long i = 0; i < launches; i++) {
        if (is_ring) {
            launch(i % count, i % 2, 1 - i % 2, last ? &last : NULL, &event);
            if (last) clReleaseEvent(last);
            last = event;
        } else if (has_slices) {
            clSetKernelArg(kernel, 2, sizeof(int), &(int){i % SLICES * ITEMS});
            launch(0, 0, 1, NULL, NULL);
            if (is_unordered && i % SLICES == SLICES - 1) clEnqueueBarrierWithWaitList(queues[0], 0, NULL, NULL);
        } else if (count > 1) {
            launch(i % count, count, i % count, NULL, NULL);
        } else {
            launch(0, i % 2, 1 - i % 2, NULL, NULL);
        }
        if (i % WAIT_EVERY == WAIT_EVERY - 1 || i == launches - 1) {
            for (int queue = 0; queue < count; queue++) clFinish(queues[queue]);
        }
    }
    return 0;
}
