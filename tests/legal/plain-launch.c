/* An ordinary launch, whose wait fails if there is an argument. */
#include "legal.h"

int main(int argc, char **argv)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_with(ctx, "kernel void k(int n) {}", NULL);
    OK(clSetKernelArg(kernel, 0, sizeof argc, &argc));
    launch(queue, kernel);
    if (argc > 1) fail_with("clFinish", atoi(argv[1]));
    clFinish(queue);
}
