/* Fails twice from one line, with the same addresses and for different reasons. */
#include "hazard.h"

int main(void) {
    cl_program program;
    char name[32];
    clGetKernelInfo(new_kernel("kernel void first() {}", "first"), CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    for (volatile int turn = 0; turn < 2; turn++) {
        strcpy(name, turn ? "missing_bbb" : "missing_aaa");
        clCreateKernel(program, name, NULL);
    }
    return 0;
}
