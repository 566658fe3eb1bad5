/* Blurs a signal on an OpenCL device. It does real work, and makes one mistake that it does not notice. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 1000000, PASSES = 20, GROUP = 64 };

static const char *source =
    "kernel void blur(global const float *in, global float *out, int count) {\n"
    "    int i = get_global_id(0);\n"
    "    if (i < count) out[i] = (in[max(i - 1, 0)] + in[i] + in[min(i + 1, count - 1)]) / 3;\n"
    "}\n"
    "kernel void fade(global float *samples, float gain) {\n"
    "    samples[get_global_id(0)] *= gain;\n"
    "}\n";

static void blur(cl_command_queue queue, cl_kernel kernel, cl_mem in, cl_mem out) {
    int count = SAMPLES;
    size_t global = SAMPLES, local = GROUP;
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof count, &count);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
}

static void fade_start(cl_command_queue queue, cl_kernel kernel, cl_mem samples, size_t count) {
    float gain = 0.5f;
    size_t local = GROUP;
    clSetKernelArg(kernel, 0, sizeof samples, &samples);
    clSetKernelArg(kernel, 1, sizeof gain, &gain);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &local, 0, NULL, NULL);
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        fputs("no OpenCL device\n", stderr);
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, "-cl-mad-enable", NULL, NULL);
    cl_kernel blurring = clCreateKernel(program, "blur", NULL), fading = clCreateKernel(program, "fade", NULL);

    size_t size = SAMPLES * sizeof(float);
    float *samples = malloc(size);
    for (int i = 0; i < SAMPLES; i++) samples[i] = i % 200 < 100;
    cl_mem buffers[2];
    for (int i = 0; i < 2; i++) buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, NULL);

    clEnqueueWriteBuffer(queue, buffers[0], CL_FALSE, 0, size, samples, 0, NULL, NULL);
    for (int pass = 0; pass < PASSES; pass++) blur(queue, blurring, buffers[pass % 2], buffers[1 - pass % 2]);
    fade_start(queue, fading, buffers[0], 1000);
    clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, size, samples, 0, NULL, NULL);
    printf("the first sample is %.2f, and should be 0.50\n", samples[0]);

    for (int i = 0; i < 2; i++) clReleaseMemObject(buffers[i]);
    clReleaseKernel(blurring);
    clReleaseKernel(fading);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    free(samples);
    return 0;
}
