/* A timer's handler calls OpenCL in the middle of the program's own calls, and at last calls exit. */
#include "hazard.h"

#include <sys/time.h>

static cl_command_queue queue;
static volatile int signals;
static int before;

static int mappings(void) {
    static char text[1 << 20];
    int file = open("/proc/self/maps", O_RDONLY), count = 0;
    for (ssize_t size; (size = read(file, text, sizeof text)) > 0;)
        while (size--) count += text[size] == '\n';
    return close(file), count;
}

static void count(void) { clGetContextInfo(context(), CL_CONTEXT_REFERENCE_COUNT, sizeof(cl_uint), &(cl_uint){0}, NULL); }

/* The tracer's extents and helper threads take 6 to 13 mappings. A leak would take one for each few signals. */
static void finish(void) {
    count();
    MUST(mappings() - before < 40);
    _exit(0);
}

static void on_timer(int signal) {
    ping(signal), count();
    if (++signals == 1500) exit(0);
}

int main(void) {
    queue = new_queue(0);
    /* This command never ends, so each query of a count finds the tracer with an event in hand. */
    cl_event gate = clCreateUserEvent(context(), NULL);
    clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL);
    ping(0), count(), before = mappings();
    atexit(finish), signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    for (;;) ping(0), count();
}
