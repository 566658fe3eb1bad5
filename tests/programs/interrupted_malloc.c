/* A signal arrives inside each call to malloc or free, and its handler calls OpenCL. Neither the loop nor the handler
   allocates untraced, so only the tracer can enter the allocator twice. */
#include "hazard.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), __libc_free(void *);

static __thread volatile int is_inside, is_armed;

static void enter(void) {
    if (is_inside++) _exit(98);
    if (is_armed) raise(SIGUSR1);
}

void *malloc(size_t size) {
    enter();
    void *block = __libc_malloc(size);
    return is_inside--, block;
}

void *calloc(size_t count, size_t size) {
    enter();
    void *block = __libc_calloc(count, size);
    return is_inside--, block;
}

void free(void *block) { enter(), __libc_free(block), is_inside--; }

static void count(void) { clGetContextInfo(context(), CL_CONTEXT_REFERENCE_COUNT, sizeof(cl_uint), &(cl_uint){0}, NULL); }

static void on_signal(int signal) {
    is_armed = 0;
    ping(signal), count();
}

int main(void) {
    /* This command never ends, so each query of a count makes the tracer look at an event, for which it allocates. */
    cl_event gate = clCreateUserEvent(context(), NULL);
    clEnqueueMarkerWithWaitList(new_queue(0), 1, &gate, NULL);
    signal(SIGUSR1, on_signal), raise(SIGUSR1);
    for (int turn = 0; turn < 5000; turn++) is_armed = 1, count();
    is_armed = 0;
    return clSetUserEventStatus(gate, CL_COMPLETE);
}
