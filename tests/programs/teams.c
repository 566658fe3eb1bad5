/* usage: teams threads|processes|callbacks|polling [CHANGE]. Does fixed work beside other threads or processes. */
#include "hazard.h"

static const char *mode, *change;
#define IS(name) (!strcmp(change, #name))

static void launch(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, cl_event *event) {
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer); /* buffers */
    MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, event) == CL_SUCCESS); /* order */
}

static void on_complete(cl_event event, cl_int status, void *unused) { (void)status, (void)unused, clReleaseEvent(event); }

/* Each round asks for both events, and makes more calls than any fixed limit on a loop's body would allow. */
static void poll_both(cl_command_queue queue, cl_event *events) {
    for (int done = 0, rounds = getpid() % 7; done < 2 || rounds-- > 0;) {
        for (int i = done = 0; i < 2; i++) {
            cl_int status;
            clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
            done += status == CL_COMPLETE;
            clRetainEvent(events[i]), clFlush(queue), pings(50), clReleaseEvent(events[i]);
        }
    }
}

static void *work(void *unused) {
    const char *source = "kernel void add(global int *x) { *x += 1; } kernel void twice(global int *x) { *x *= 2; }";
    cl_command_queue queue = new_queue(0);
    cl_kernel kernels[] = {new_kernel(source, "add"), new_kernel(source, "twice")};
    cl_mem buffers[] = {new_buffer(4), new_buffer(4)};
    cl_event events[2];
    for (int i = 0; i < 2; i++) launch(queue, kernels[i ^ IS(order)], buffers[IS(buffers)], &events[i]);
    if (!strcmp(mode, "polling") && !IS(impatient)) poll_both(queue, events);
    for (int i = 0; i < 2 && !strcmp(mode, "callbacks"); i++) clSetEventCallback(events[i], CL_COMPLETE, on_complete, NULL);
    MUST(clFinish(queue) == CL_SUCCESS);
    usleep(50000);
    return unused;
}

int main(int argc, char **argv) {
    mode = argv[1], change = argv[argc - 1];
    pthread_t other;
    int has_thread = !strcmp(mode, "threads");
    if (!strcmp(mode, "processes") && fork() == 0) return work(NULL), IS(child_fails);
    context();
    if (has_thread) pthread_create(&other, NULL, work, NULL), run_thread(work), pthread_join(other, NULL);
    else work(NULL);
    wait(NULL);
    return 0;
}
