/* Sets the only argument of a kernel, which the first argument declares, in the way that the second names. */
#include "../legal/legal.h"

int main(int argc, char **argv) {
    cl_kernel kernel = build_with(new_context(), argv[1], "-w");
    const char *way = argv[argc - 1];
    double number = 1.5;
    if (!strcmp(way, "number")) clSetKernelArg(kernel, 0, sizeof number, &number);
    if (!strcmp(way, "nothing")) clSetKernelArg(kernel, 0, 0, NULL);
    if (!strcmp(way, "refused")) {
        fail_with("clSetKernelArg", CL_INVALID_ARG_SIZE);
        clSetKernelArg(kernel, 0, 0, NULL);
    }
}
