/* Has a little of all that the viewer shows: rebuilds, many programs, many queues, a wait list and failures. It ends
 * in a hang. */
#include "../programs/hazard.h"

static cl_program new_program(const char *source) { return clCreateProgramWithSource(context(), 1, &source, NULL, NULL); }

static void write_header(const char *text) {
    FILE *file = fopen("gain.h", "w");
    MUST(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* The same source and options, before and after its header is broken. */
static void build_twice(void) {
    cl_program program = new_program("#include \"gain.h\"\nkernel void scale(global int *x) { *x *= GAIN; }");
    write_header("#define GAIN 2\n");
    MUST(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL) == CL_SUCCESS);
    write_header("#error the header is broken\n");
    MUST(clBuildProgram(program, 0, NULL, "-I .", NULL, NULL) != CL_SUCCESS);
}

/* A warning on its first line, and an error far below. */
static void build_long_source(void) {
    char source[1000] = "#warning this comes first";
    memset(source + strlen(source), '\n', 300);
    strcat(source, "kernel void late() { undeclared = 1; }");
    MUST(clBuildProgram(new_program(source), 0, NULL, "", NULL, NULL) != CL_SUCCESS);
}

/* The second kernel waits for the first, and for a user event. */
static void launch_pair(cl_command_queue queue) {
    cl_program program = new_program("kernel void first() {} kernel void second() {}");
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    cl_event awaited[2];
    size_t one = 1;
    clEnqueueNDRangeKernel(queue, clCreateKernel(program, "first", NULL), 1, NULL, &one, NULL, 0, NULL, &awaited[0]);
    awaited[1] = clCreateUserEvent(context(), NULL);
    clEnqueueNDRangeKernel(queue, clCreateKernel(program, "second", NULL), 1, NULL, &one, NULL, 2, awaited, NULL);
    clSetUserEventStatus(awaited[1], CL_COMPLETE);
    for (int i = 0; i < 30; i++) clFinish(queue);
}

int main(void) {
    build_twice();
    build_long_source();
    launch_pair(new_queue(0));
    for (int number = 4; number <= 130; number++) {
        char source[64];
        sprintf(source, "kernel void number_%d() {}", number);
        new_program(source);
    }
    for (int i = 0; i < 10; i++) {
        cl_command_queue queue = new_queue(0);
        clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL);
        clFinish(queue);
    }
    clFlush(NULL);
    clFinish(NULL);
    clRetainEvent(NULL);
    clRetainKernel(NULL);
    cl_event never = clCreateUserEvent(context(), NULL);
    say("waiting");
    return clWaitForEvents(1, &never);
}
