/* Host memory and non-blocking transfers: uses that come too early, and the many ways to wait correctly. */
#include "scenario.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 14, BYTES = COUNT * sizeof(int) };

static cl_mem filled_with(int value)
{
    cl_mem buffer = buffer_with(0, BYTES, NULL);
    MUST(clEnqueueFillBuffer(queue, buffer, &value, sizeof value, 0, BYTES, 0, NULL, NULL));
    return buffer;
}

/* Begins to read a buffer that is full of `value`. */
static int *begin_read(int value, cl_event *event)
{
    int *host = calloc(COUNT, sizeof *host);
    MUST(clEnqueueReadBuffer(queue, filled_with(value), CL_FALSE, 0, BYTES, host, 0, NULL, event));
    MUST(clFlush(queue));
    return host;
}

static void print_sum(const int *host)
{
    long sum = 0;
    for (int i = 0; i < COUNT; i++) sum += host[i];
    printf("%ld\n", sum);
}

/* The read is long over, but nothing has told the program so. */
static void read_early(void)
{
    int *host = begin_read(9, NULL);
    usleep(100000);
    if (fixed) MUST(clFinish(queue));
    printf("%d\n", host[COUNT / 2]); /* [read_early] */
    MUST(clFinish(queue));
    print_sum(host);
}

/* Two reads take turns, and the program waits for the wrong one. */
static void wrong_event(void)
{
    cl_event events[2];
    int *first = begin_read(1, &events[0]), *second = begin_read(2, &events[1]);
    usleep(100000);
    MUST(clWaitForEvents(1, &events[fixed]));
    print_sum(first);
    printf("%d\n", second[COUNT / 2]); /* [wrong_event] */
    MUST(clFinish(queue));
}

static void source_reused(void)
{
    volatile int *host = calloc(COUNT, sizeof *host);
    MUST(clEnqueueWriteBuffer(queue, filled_with(1), CL_FALSE, 0, BYTES, (void *)host, 0, NULL, NULL));
    printf("%d\n", host[COUNT / 2]);
    if (fixed) MUST(clFinish(queue));
    host[COUNT / 2] = 5; /* [source_reused] */
    MUST(clFinish(queue));
}

static void small_source(void)
{
    cl_mem buffer = filled_with(1);
    int step = 1;
    MUST(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof step, &step, 0, NULL, NULL)); /* [small_source] */
    if (fixed) MUST(clFinish(queue));
    *(volatile int *)&step = 2;
    MUST(clFinish(queue));
}

static void pinned_source(void)
{
    cl_mem pinned = buffer_with(CL_MEM_ALLOC_HOST_PTR, BYTES, NULL), buffer = filled_with(1);
    int *host = clEnqueueMapBuffer(queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, NULL);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) host[i] = round;
        MUST(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, host, 0, NULL, NULL)); /* [pinned_source] */
        if (fixed) MUST(clFinish(queue));
    }
    MUST(clEnqueueUnmapMemObject(queue, pinned, host, 0, NULL, NULL));
    MUST(clFinish(queue));
}

/* The memory goes to the device and comes back in place. */
static void round_trip(void)
{
    int *host = calloc(COUNT, sizeof *host);
    cl_mem in = filled_with(1), out = filled_with(3);
    MUST(clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    MUST(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    if (fixed) MUST(clFinish(queue));
    printf("%d\n", host[COUNT / 2]); /* [round_trip] */
    MUST(clFinish(queue));
}

static void image_early(void)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 128, .image_height = COUNT / 128};
    int *host = calloc(COUNT, sizeof *host), *pixels = memset(malloc(BYTES), 1, BYTES);
    cl_mem image = clCreateImage(ctx, CL_MEM_COPY_HOST_PTR, &format, &shape, pixels, NULL);
    size_t origin[3] = {0}, region[3] = {128, COUNT / 128, 1};
    MUST(clEnqueueReadImage(queue, image, CL_FALSE, origin, region, 0, 0, host, 0, NULL, NULL));
    if (fixed) MUST(clFinish(queue));
    printf("%d\n", host[COUNT / 2]); /* [image_early] */
    MUST(clFinish(queue));
}

static void *wait_for(void *event)
{
    MUST(clWaitForEvents(1, event));
    return NULL;
}

static sem_t called;

static void CL_CALLBACK print_in_callback(cl_event event, cl_int status, void *host)
{
    (void)event, (void)status;
    print_sum(host);
    sem_post(&called);
}

static void ways_to_wait(void)
{
    cl_event event, later;
    int *host = begin_read(1, &event), status;
    MUST(clWaitForEvents(1, &event));
    print_sum(host);

    host = begin_read(2, &event);
    do MUST(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status > CL_COMPLETE);
    print_sum(host);

    host = begin_read(3, NULL);
    MUST(clEnqueueReadBuffer(queue, filled_with(0), CL_TRUE, 0, sizeof status, &status, 0, NULL, NULL));
    print_sum(host);

    host = begin_read(4, &event);
    cl_command_queue other = queue_with(0);
    MUST(clEnqueueMarkerWithWaitList(other, 1, &event, NULL));
    MUST(clFinish(other));
    print_sum(host);

    pthread_t thread;
    host = begin_read(5, &event);
    pthread_create(&thread, NULL, wait_for, &event);
    pthread_join(thread, NULL);
    print_sum(host);

    sem_init(&called, 0, 0);
    host = begin_read(6, &event);
    MUST(clSetEventCallback(event, CL_COMPLETE, print_in_callback, host));
    sem_wait(&called);

    host = begin_read(7, NULL);
    MUST(clEnqueueMarkerWithWaitList(queue, 0, NULL, &later));
    MUST(clSetEventCallback(later, CL_COMPLETE, print_in_callback, host));
    MUST(clFlush(queue));
    sem_wait(&called);
    MUST(clFinish(queue));
}

/* Commands in one queue hand the memory on, and the bytes beside it stay the program's. */
static void relay(void)
{
    int *host = calloc(COUNT + 2, sizeof *host), *back = calloc(COUNT, sizeof *back);
    cl_mem first = filled_with(4), second = filled_with(0);
    MUST(clEnqueueReadBuffer(queue, filled_with(8), CL_FALSE, 0, BYTES, host + 1, 0, NULL, NULL));
    MUST(clEnqueueReadBuffer(queue, first, CL_FALSE, 0, BYTES, host + 1, 0, NULL, NULL));
    host[0] = host[COUNT + 1] = 1;
    MUST(clEnqueueWriteBuffer(queue, second, CL_FALSE, 0, BYTES, host + 1, 0, NULL, NULL));
    MUST(clEnqueueWriteBuffer(queue, first, CL_FALSE, 0, BYTES, host + 1, 0, NULL, NULL));
    MUST(clEnqueueReadBuffer(queue, second, CL_TRUE, 0, BYTES, back, 0, NULL, NULL));
    print_sum(back);

    size_t origin[3] = {0}, from_row[3] = {0, 2, 0}, region[3] = {1024, BYTES / 1024 - 2, 1};
    MUST(clEnqueueReadBufferRect(queue, filled_with(5), CL_FALSE, origin, from_row, region, 0, 0, 0, 0, back, 0, NULL, NULL));
    back[0] = 100;
    MUST(clFinish(queue));
    print_sum(back);
}

/* The memory is still the program's, or is the device's too. */
static void shared(void)
{
    int *host = calloc(COUNT, sizeof *host);
    cl_mem buffer = filled_with(6);
    cl_event gate = clCreateUserEvent(ctx, NULL);
    MUST(clEnqueueWriteBuffer(queue, filled_with(0), CL_FALSE, 0, BYTES, host, 1, &gate, NULL));
    host[COUNT / 2] = 1;
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
    MUST(clFinish(queue));

    size_t origin[3] = {0}, left_half[3] = {512, BYTES / 1024, 1};
    MUST(clEnqueueReadBufferRect(queue, buffer, CL_FALSE, origin, origin, left_half, 0, 0, 1024, 0, host, 0, NULL, NULL));
    host[COUNT / 2 - 1] = 1;
    MUST(clFinish(queue));
    print_sum(host);

    cl_mem on_host = buffer_with(CL_MEM_USE_HOST_PTR, BYTES, host);
    MUST(clEnqueueFillBuffer(queue, on_host, &(int){2}, sizeof(int), 0, BYTES, 0, NULL, NULL));
    MUST(clEnqueueReadBuffer(queue, on_host, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    MUST(clFinish(queue));
    print_sum(host);

    int small = 0;
    MUST(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof small, &small, 0, NULL, NULL));
    MUST(clFinish(queue));
    printf("%d\n", small);
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

/* The program's own faults still reach its handler, and end it once it has none. A child owns its copy of a source. */
static void own_faults(void)
{
    volatile int *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int *host = calloc(COUNT, sizeof *host), status;
    MUST(clEnqueueWriteBuffer(queue, filled_with(1), CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    if (fork() == 0) {
        *(volatile int *)&host[COUNT / 2] = 1;
        _exit(3);
    }
    wait(&status);
    printf("child: %d\n", status);

    signal(SIGSEGV, recover);
    if (sigsetjmp(recovery, 1) == 0) *forbidden = 1;
    printf("own handler: %d\n", signal(SIGSEGV, SIG_DFL) == recover);
    MUST(clFinish(queue));
    fflush(stdout);
    *forbidden = 1;
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        {"read_early", read_early},
        {"wrong_event", wrong_event},
        {"source_reused", source_reused},
        {"small_source", small_source},
        {"pinned_source", pinned_source},
        {"round_trip", round_trip},
        {"image_early", image_early},
        {"ways_to_wait", ways_to_wait},
        {"relay", relay},
        {"shared", shared},
        {"own_faults", own_faults},
        {0},
    };
    return run_scenario(scenarios, argc, argv);
}
