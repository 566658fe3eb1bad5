/* Keeps its program's binary in a file, and loads it from there the next time. */
#include "hazard.h"

int main(void) {
    static unsigned char binary[1 << 20];
    const unsigned char *binaries[] = {binary};
    const char *source = "kernel void nothing() {}";
    FILE *cache = fopen("cache.bin", "a+b");
    size_t size = fread(binary, 1, sizeof binary, cache), was_warm = size;
    cl_program program = was_warm ? clCreateProgramWithBinary(context(), 1, &(cl_device_id){device()}, &size, binaries, NULL, NULL)
                                  : clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    if (!was_warm) {
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL);
        MUST(fwrite(binary, 1, size, cache) == size);
    }
    return fclose(cache);
}
