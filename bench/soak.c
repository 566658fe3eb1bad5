/* usage: soak SECONDS. Launches kernels with new buffers, kernels, queues and threads all the time, and
 * prints its resident memory in KiB each second. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_program program;

static void *churn(void *unused) {
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    for (size_t i = 0, items = 16; i < 200; i++) {
        cl_kernel kernel = clCreateKernel(program, "bump", NULL);
        cl_mem buffer = clCreateBuffer(context, 0, 64 + random() % 4096, NULL, NULL);
        cl_event event;
        clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
        clSetKernelArg(kernel, 1, sizeof i, &i);
        if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event)) exit(1);
        clReleaseEvent(event), clReleaseMemObject(buffer), clReleaseKernel(kernel);
    }
    clFinish(queue), clReleaseCommandQueue(queue);
    return unused;
}

int main(int argc, char **argv) {
    const char *source = "kernel void bump(global int *cells) { cells[get_global_id(0)]++; }";
    cl_platform_id platform;
    if (argc != 2 || clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "", NULL, NULL)) return 1;
    for (int second = 0; second < atoi(argv[1]); second++) {
        for (time_t began = time(NULL); time(NULL) == began;) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, churn, NULL) || pthread_join(thread, NULL)) return 1;
        }
        long pages = 0;
        FILE *sizes = fopen("/proc/self/statm", "r");
        if (fscanf(sizes, "%*s %ld", &pages) != 1 || fclose(sizes)) return 1;
        printf("%ld\n", pages * getpagesize() / 1024);
    }
    return 0;
}
