/* Times cheap OpenCL calls that callbench.c does not make.
 * usage: cheap MODE COUNT; prints nanoseconds for each call.
 *   counter  no call: two reads of the processor's counter
 *   query    clGetKernelInfo for a number
 *   name     clGetDeviceInfo for a string
 *   retain   clRetainMemObject and clReleaseMemObject
 *   mixed    clSetKernelArg from four sites, with buffers, scalars and vectors that all change
 *   dlsym    clSetKernelArg through a pointer from dlsym
 *   stacks   a failing clSetKernelArg, on one of 1024 stacks 13 frames deep in turn
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *source = "kernel void blend(global float4 *out, global float4 *in, int n, float4 gain) {"
                            "  out[n] = in[n] * gain; }";
static cl_kernel kernel;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static unsigned long counter(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return now();
#endif
}

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "status %d\n", status);
    exit(1);
}

/* Each bit of `path` chooses one of two return addresses. */
static __attribute__((noinline)) int fail_along(unsigned path, int depth) {
    volatile int status;
    if (depth == 0) return status = clSetKernelArg(kernel, 9, sizeof path, &path);
    if (path & 1) return status = fail_along(path >> 1, depth - 1) + 0x100, status - 0x100;
    return status = fail_along(path >> 1, depth - 1), status;
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: cheap MODE COUNT\n"), 2;
    const char *mode = argv[1];
    long count = atol(argv[2]);

    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "blend", NULL);
    cl_mem buffers[8];
    for (int i = 0; i < 8; i++) buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, NULL, NULL);
    __typeof__(&clSetKernelArg) set_arg = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clSetKernelArg");
    char name[256];
    cl_uint number;
    volatile unsigned long ticks = 0;

    double began = now();
    if (!strcmp(mode, "counter")) {
        for (long i = 0; i < count; i++) ticks = counter(), ticks = counter();
    } else if (!strcmp(mode, "query")) {
        for (long i = 0; i < count; i++) check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof number, &number, NULL));
    } else if (!strcmp(mode, "name")) {
        for (long i = 0; i < count; i++) check(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    } else if (!strcmp(mode, "retain")) {
        for (long i = 0; i < count; i += 2) check(clRetainMemObject(buffers[0]) | clReleaseMemObject(buffers[0]));
    } else if (!strcmp(mode, "mixed")) {
        for (int i = 0; i < count; i += 4) {
            cl_float4 gain = {{i * 0.37f, 1.0f / (i + 1), 2.0f, -i}};
            check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffers[i / 4 % 8]));
            check(clSetKernelArg(kernel, 1, sizeof(cl_mem), &buffers[i / 12 % 8]));
            check(clSetKernelArg(kernel, 2, sizeof i, &i));
            check(clSetKernelArg(kernel, 3, sizeof gain, &gain));
        }
    } else if (!strcmp(mode, "dlsym")) {
        for (int i = 0; i < count; i++) check(set_arg(kernel, 2, sizeof i, &i));
    } else if (!strcmp(mode, "stacks")) {
        for (long i = 0; i < count; i++) check(fail_along(i, 10) == CL_SUCCESS);
    } else {
        return fprintf(stderr, "unknown mode %s\n", mode), 2;
    }
    (void)ticks;
    printf("%.1f\n", (now() - began) / count);
    return 0;
}
