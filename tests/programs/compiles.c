/* Asks for a program's binaries, and makes kernels between its launches. Some drivers compile at each of those steps. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    const char *source = "kernel void quick(void) {} kernel void slow(void) {}";
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    size_t size, items[] = {1000, 500000};
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    for (int i = 0; i < 2; i++) {
        cl_kernel kernel = clCreateKernel(program, i ? "slow" : "quick", NULL);
        for (int turn = 0; turn < 4; turn++) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items[i], NULL, 0, NULL, NULL);
        clFinish(queue);
    }
    return 0;
}
