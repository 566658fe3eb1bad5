/* usage: pipeline [REGRESSION]. A small, correct program, with one regression planted on request. */
#include "hazard.h"

#define IS(name) (!strcmp(argv[argc - 1], #name))

int main(int argc, char **argv) {
    const char *source = "kernel void blur(global float *x) { int n = TURNS; while (n--) x[get_global_id(0)] = sin(x[get_global_id(0)] + 1); }";
    static float host[4096];
    char options[256];
    size_t global = 4096, local = IS(work_size) ? 32 : 64;
    snprintf(options, sizeof options, "-I %s -D TURNS=%d", getcwd((char[200]){0}, 200), IS(slower) ? 400 : 100);
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR, sizeof host, host, NULL);
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, options, NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = clCreateKernel(program, "blur", NULL);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int frame = 0; frame < (IS(fewer) ? 5 : 10); frame++) {
        if (IS(dies) && frame == 5) abort();
        if (IS(rebuild)) clReleaseKernel(new_kernel("kernel void again() {}", "again"));
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL); /* work_size slower fewer */
        if (IS(blocking_read)) clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, host, 0, NULL, NULL); /* blocking_read */
        if (IS(leak)) clCreateBuffer(context(), 0, 64, NULL, NULL); /* leak */
        if (IS(failure)) clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 4, sizeof host, host, 0, NULL, NULL); /* failure */
        if (!IS(leaner)) clFinish(queue);
    }
    cl_int status = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof host, host, 0, NULL, NULL);
    return status | clReleaseKernel(kernel) | clReleaseProgram(program) | clReleaseMemObject(buffer) | clReleaseCommandQueue(queue) | clReleaseContext(context());
}
