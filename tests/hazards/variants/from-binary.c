/* The kernel's source would prove an overrun, and a binary does not. */
#include "variants.h"

int main(void)
{
    set_up();
    size_t size;
    must(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), "size");
    const unsigned char *binary = malloc(size);
    must(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL), "binary");
    program = clCreateProgramWithBinary(ctx, 1, &(cl_device_id){first_device()}, &size, &binary, NULL, NULL);
    must(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "clBuildProgram");
    cl_mem whole = zeros();
    RUN(a, KERNEL("fill", part_of(whole, 0, BYTES / 2), NULL), N, NO_EVENTS);
    READ(a, whole, BYTES, host);
    return 0;
}
