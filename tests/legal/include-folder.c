/* Builds a source that includes a file, with the options that it is given. */
#include "legal.h"

int main(int argc, char **argv)
{
    cl_program program = new_program(new_context(), "#include \"common.h\"\nkernel void k(global int *a) { *a = X; }");
    clBuildProgram(program, 0, NULL, argv[argc - 1], NULL, NULL);
}
