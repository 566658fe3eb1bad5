/* Makes calls that each filter tells apart: two processes, two threads, a kernel with a mangled name, and failures. */
#include "../programs/hazard.h"

static void *fail(void *unused) {
    clFlush(NULL);
    pings(2);
    return unused;
}

int main(void) {
    if (fork() == 0) return fail(NULL) != NULL;
    MUST(wait(NULL) > 0);
    const char *source = "kernel void _Z3addv() {} kernel void blur() {}";
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    cl_command_queue queue = new_queue(0);
    const char *names[] = {"_Z3addv", "blur", "blurred"};
    for (size_t i = 0, items = 1; i < 3; i++) {
        cl_kernel kernel = clCreateKernel(program, names[i], NULL);
        if (kernel) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    }
    run_thread(fail);
    return clFinish(queue);
}
