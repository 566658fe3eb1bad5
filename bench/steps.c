/* A solver's inner loop: many short kernels, and a read after every 50.
 * usage: steps SPIN LAUNCHES, where SPIN sets how long a kernel runs; prints microseconds for each launch.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCH = 50 };

static const char *source = "kernel void relax(global float *x, int spin) {\n"
                            "    float v = x[get_global_id(0)];\n"
                            "    for (int i = 0; i < spin; i++) v = v * 0.999f + 0.5f;\n"
                            "    x[get_global_id(0)] = v;\n"
                            "}\n";

static double micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void check(cl_int status, const char *what) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s: status %d\n", what, status);
    exit(1);
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: steps SPIN LAUNCHES\n"), 2;
    int spin = atoi(argv[1]), launches = atoi(argv[2]);
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build");
    cl_kernel kernel = clCreateKernel(program, "relax", NULL);
    size_t items = 16384;
    float value = 0;
    cl_mem x = clCreateBuffer(context, CL_MEM_READ_WRITE, items * sizeof value, NULL, NULL);
    check(clEnqueueFillBuffer(queue, x, &value, sizeof value, 0, items * sizeof value, 0, NULL, NULL), "fill");

    double began = 0;
    for (int i = -BATCH; i < launches; i++) {
        if (i == 0) began = micros();
        clSetKernelArg(kernel, 0, sizeof x, &x);
        clSetKernelArg(kernel, 1, sizeof spin, &spin);
        check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL), "launch");
        if ((i + 1) % BATCH == 0) check(clEnqueueReadBuffer(queue, x, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL), "read");
    }
    printf("%.2f\n", (micros() - began) / launches);
    return 0;
}
