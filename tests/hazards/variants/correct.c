/* Patterns that look like hazards, and are none. */
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include "variants.h"
#include <semaphore.h>

static cl_event done;
static sem_t called;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *data)
{
    (void)event, (void)status, (void)data;
    sem_post(&called);
}

static void *wait_for_a(void *data)
{
    clFinish(a);
    return data;
}

/* One queue writes and the other then updates, ordered in another way each time. */
static void ways_to_order(void)
{
    for (int way = 0; way < 7; way++) {
        cl_mem cells = zeros();
        cl_int status = CL_QUEUED;
        RUN(a, KERNEL("fill", cells, NULL), N, 0, NULL, &done);
        clFlush(a);
        if (way == 0) clWaitForEvents(1, &done);
        if (way == 1) in_thread(wait_for_a, NULL);
        if (way == 2) READ(a, zeros(), 4, host);
        while (way == 3 && status != CL_COMPLETE) {
            clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
        }
        if (way == 4) clSetEventCallback(done, CL_COMPLETE, on_complete, NULL), clReleaseEvent(done), sem_wait(&called);
        if (way == 5) clEnqueueMarker(a, &done), clEnqueueBarrierWithWaitList(b, 1, &done, NULL);
        if (way == 6) {
            clEnqueueMarkerWithWaitList(any_order, 1, &done, NULL);
            clEnqueueMarkerWithWaitList(any_order, 0, NULL, &done);
            clEnqueueMarkerWithWaitList(b, 1, &done, NULL);
        }
        RUN(b, KERNEL("bump", cells, NULL), N, NO_EVENTS);
        finish();
    }
}

static void old_barrier(void)
{
    cl_mem cells = zeros();
    RUN(any_order, KERNEL("fill", cells, NULL), N, NO_EVENTS);
    clEnqueueBarrier(any_order);
    RUN(any_order, KERNEL("bump", cells, NULL), N, NO_EVENTS);
}

static void shared_weights_and_counters(void)
{
    cl_mem weights = zeros(), bins = zeros();
    RUN(a, KERNEL("copy", weights, zeros()), N, NO_EVENTS);
    RUN(b, KERNEL("copy", weights, zeros()), N, NO_EVENTS);
    RUN(a, KERNEL("count", bins, NULL), N, NO_EVENTS);
    RUN(b, KERNEL("count", bins, NULL), N, NO_EVENTS);
}

static void pinned_staging(void)
{
    cl_mem pinned = buffer_with(ctx, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL), cells = new_buffer(ctx, BYTES);
    int *staging = clEnqueueMapBuffer(a, pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, BYTES, NO_EVENTS, NULL);
    memset(staging, 0, BYTES);
    clEnqueueWriteBuffer(a, cells, CL_FALSE, 0, BYTES, staging, NO_EVENTS);
    RUN(a, KERNEL("bump", cells, NULL), N, NO_EVENTS);
    READ(a, cells, BYTES, staging);
    clReleaseMemObject(pinned);
}

static void reading_while_mapped_for_reading(void)
{
    cl_mem in = zeros();
    void *view = clEnqueueMapBuffer(a, in, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS, NULL);
    RUN(a, KERNEL("copy", in, zeros()), N, NO_EVENTS);
    clEnqueueUnmapMemObject(a, in, view, NO_EVENTS);
}

static void bytes_that_need_no_writing(void)
{
    cl_mem out = new_buffer(ctx, BYTES), bodies = new_buffer(ctx, 320);
    RUN(a, kernel_with("maybe", new_buffer(ctx, 4), out, 0), N, NO_EVENTS);
    READ(a, out, BYTES, host);
    RUN(a, KERNEL("weigh", bodies, NULL), 10, NO_EVENTS);
    READ(a, bodies, 320, host);
}

static void host_pointer_for_a_step_in_between(void)
{
    cl_mem middle = buffer_with(ctx, CL_MEM_USE_HOST_PTR, BYTES, calloc(N, sizeof(int))), out = zeros();
    RUN(a, KERNEL("fill", middle, NULL), N, NO_EVENTS);
    RUN(a, KERNEL("copy", middle, out), N, NO_EVENTS);
    READ(a, out, BYTES, host);
}

__attribute__((noinline)) static void upload(cl_mem to, const int *from)
{
    must(clEnqueueWriteBuffer(a, to, CL_FALSE, 0, 4, from, NO_EVENTS), "write");
}

static void stack_of_a_caller_that_waits(void)
{
    int value = 1;
    upload(zeros(), &value);
    upload(zeros(), &value);
    clFinish(a);
}

static void *set_and_launch(void *kernel)
{
    cl_mem out = zeros();
    ARG(kernel, 0, out);
    RUN(a, kernel, 8, NO_EVENTS);
    return NULL;
}

static void kernel_handed_between_threads(void)
{
    cl_kernel lane = kernel_with("lane", zeros(), NULL, 1);
    in_thread(set_and_launch, lane);
    in_thread(set_and_launch, lane);
    set_and_launch(lane);
}

int main(void)
{
    void (*patterns[])(void) = {
        ways_to_order, old_barrier, shared_weights_and_counters, pinned_staging, reading_while_mapped_for_reading,
        bytes_that_need_no_writing, host_pointer_for_a_step_in_between, stack_of_a_caller_that_waits,
        kernel_handed_between_threads,
    };
    sem_init(&called, 0, 0);
    set_up();
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) patterns[i](), finish();
    return 0;
}
