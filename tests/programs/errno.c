/* Prints errno after calls that take each of the tracer's paths. */
#include "hazard.h"

int main(void) {
    long changed = 0;
    cl_program program = clCreateProgramWithSource(context(), 1, &(const char *){"kernel void k() {}"}, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    for (int i = 0; i < 100000; i++) {
        errno = 1000 + i;
        i % 100 ? ping(i) : (void)clEnqueueMarkerWithWaitList(NULL, 1, (cl_event *)8, NULL);
        changed += errno != 1000 + i;
    }
    printf("changed %ld times\n", changed);
    return 0;
}
