/* Builds the source in a file, and prints the numbers that its kernel "k" writes. The second argument counts them. */
#include "../legal/legal.h"

int main(int argc, char **argv) {
    static char source[1 << 20];
    must(argc != 3 || !fread(source, 1, sizeof source - 1, fopen(argv[1], "r")), "reading the source");
    size_t count = atoi(argv[2]);
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_with(ctx, source, "-w");
    cl_mem out = new_buffer(ctx, count * sizeof(cl_ulong));
    cl_ulong *numbers = calloc(count, sizeof *numbers);
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    launch(queue, kernel);
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, count * sizeof *numbers, numbers, 0, NULL, NULL));
    for (size_t index = 0; index < count; index++) printf("%lu\n", numbers[index]);
}
