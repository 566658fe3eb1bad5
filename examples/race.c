/* Fills a buffer on one queue and sums it on another. Every call succeeds, and the result is often right. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

enum { COUNT = 1024 };

static const char *source =
    "kernel void produce(global int *values) { values[get_global_id(0)] = 1; }\n"
    "kernel void consume(global const int *values, global int *sum) {\n"
    "    atomic_add(sum, values[get_global_id(0)]);\n"
    "}\n";

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) {
        fputs("no OpenCL device\n", stderr);
        return 1;
    }
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue first = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue second = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_kernel produce = clCreateKernel(program, "produce", NULL), consume = clCreateKernel(program, "consume", NULL);

    int total = 0;
    size_t count = COUNT;
    cl_mem values = clCreateBuffer(context, CL_MEM_READ_WRITE, COUNT * sizeof(int), NULL, NULL);
    cl_mem sum = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof total, &total, NULL);
    clSetKernelArg(produce, 0, sizeof values, &values);
    clSetKernelArg(consume, 0, sizeof values, &values);
    clSetKernelArg(consume, 1, sizeof sum, &sum);

    cl_event produced;
    clEnqueueNDRangeKernel(first, produce, 1, NULL, &count, NULL, 0, NULL, &produced);
    clFlush(first);
    clEnqueueNDRangeKernel(second, consume, 1, NULL, &count, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(second, sum, CL_TRUE, 0, sizeof total, &total, 0, NULL, NULL);
    printf("the sum is %d, and should be %d\n", total, COUNT);

    clFinish(first);
    clReleaseEvent(produced);
    clReleaseMemObject(values);
    clReleaseMemObject(sum);
    clReleaseKernel(produce);
    clReleaseKernel(consume);
    clReleaseProgram(program);
    clReleaseCommandQueue(first);
    clReleaseCommandQueue(second);
    clReleaseContext(context);
    return 0;
}
