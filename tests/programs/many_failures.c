/* Fails in many unlike ways from one line each. With an argument, the last launch is of another kernel. */
#include "hazard.h"

int main(int argc, char **argv) {
    cl_command_queue queue = new_queue(0);
    size_t count = atol(argv[1]), local = 64;
    cl_kernel kernels[] = {new_kernel("kernel void tune() {}", "tune"), new_kernel("kernel void real() {}", "real")};
    for (size_t i = 0; i < count + (argc > 2); i++) {
        size_t global = 64 * i + 1;
        clEnqueueNDRangeKernel(queue, kernels[i == count], 1, NULL, &global, &local, 0, NULL, NULL);
    }
    const char *names[] = {"one", "two", "one", "two"};
    for (int i = 0; i < 4; i++) {
        char text[100];
        const char *source = text;
        sprintf(text, "kernel void k%d(global int *x) { *x = %s; }", i, names[i]);
        clBuildProgram(clCreateProgramWithSource(context(), 1, &source, NULL, NULL), 0, NULL, "", NULL, NULL);
    }
}
