/* Spreads heat along a rod. gpu.cltrace is this program's trace on an NVIDIA GPU: a failed build, a good one, transfers
 * on a second queue, and so many short launches that their timing is sampled. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

enum { CELLS = 1 << 16, ROUNDS = 4, STEPS = 750 };

static const char *source =
    "kernel void spread(global const float *in, global float *out, int count) {\n"
    "    int i = get_global_id(0);\n"
    "    out[i] = in[i] + RATE * (in[max(i - 1, 0)] - 2 * in[i] + in[min(i + 1, count - 1)]);\n"
    "}\n"
    "kernel void glow(global float *cells, int turns) {\n"
    "    float heat = cells[get_global_id(0)];\n"
    "    while (turns--) heat += 1e-6f * sin(heat);\n"
    "    cells[get_global_id(0)] = heat;\n"
    "}\n";

static float rod[CELLS];
static const size_t cells = CELLS;

static cl_program build(cl_context context, const char *options) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL) == CL_SUCCESS) return program;
    clReleaseProgram(program);
    return NULL;
}

static void spread(cl_command_queue queue, cl_kernel kernel, cl_mem in, cl_mem out) {
    int count = CELLS;
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof count, &count);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &cells, NULL, 0, NULL, NULL);
}

static cl_event glow(cl_command_queue queue, cl_kernel kernel, cl_mem heat, int turns) {
    cl_event done;
    clSetKernelArg(kernel, 0, sizeof heat, &heat);
    clSetKernelArg(kernel, 1, sizeof turns, &turns);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &cells, NULL, 0, NULL, &done);
    clFlush(queue);
    return done;
}

static void download(cl_command_queue queue, cl_mem heat, cl_event ready) {
    clEnqueueReadBuffer(queue, heat, CL_TRUE, 0, sizeof rod, rod, 1, &ready, NULL);
    clReleaseEvent(ready);
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue compute = clCreateCommandQueue(context, device, 0, NULL);
    cl_command_queue copy = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = build(context, "");
    if (!program) program = build(context, "-D RATE=0.25f");
    cl_kernel spreading = clCreateKernel(program, "spread", NULL), glowing = clCreateKernel(program, "glow", NULL);

    cl_mem heat[2];
    for (int i = 0; i < 2; i++) heat[i] = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof rod, NULL, NULL);
    rod[CELLS / 2] = 1000;
    clEnqueueWriteBuffer(copy, heat[0], CL_TRUE, 0, sizeof rod, rod, 0, NULL, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        for (int step = 0; step < STEPS; step++) spread(compute, spreading, heat[step % 2], heat[1 - step % 2]);
        download(copy, heat[0], glow(compute, glowing, heat[0], 500 << round));
    }
    printf("the middle is at %.2f\n", rod[CELLS / 2]);

    for (int i = 0; i < 2; i++) clReleaseMemObject(heat[i]);
    clReleaseKernel(spreading);
    clReleaseKernel(glowing);
    clReleaseProgram(program);
    clReleaseCommandQueue(compute);
    clReleaseCommandQueue(copy);
    return clReleaseContext(context);
}
