/* Gives a kernel a new number of the wrong size in each turn of a long loop. */
#include "hazard.h"

int main(void) {
    cl_kernel kernel = new_kernel("kernel void k(global int *x, int n) { *x = n; }", "k");
    for (cl_long turn = 1; turn <= 150000; turn++) MUST(clSetKernelArg(kernel, 1, sizeof turn, &turn) == CL_INVALID_ARG_SIZE);
}
