/* The scripted driver's device, which SCRIPTED_DEVICE switches on. A kernel takes as many nanoseconds
 * of the device's clock as it has work-items, and starts no sooner than LATENCY after its enqueue.
 *   drift     the clock runs fast by 300 parts in a million, far from the host's
 *   nonsense  the stamps are constants, or run backwards
 *   fault     a kernel faults: its wait fails as on NVIDIA, after a message to the context
 *   late      kernels end well, and a wait fails for lack of resources once SCRIPTED_FAULT is set
 *   brittle   it crashes on the query of a context that the tracer makes for its own use
 *   full      the device has 1 MiB, and finds that out at a buffer's first use
 *   gpu       it says that it is a GPU. Like one, it stamps a kernel as longer than it holds the device, by STAMPING
 *   compiling it takes COMPILING in each kernel's first launch and each query of a program or a kernel's limits
 *   taken     the device is not available
 * Each flush and wait is printed, and at the end the most events that were alive at once. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define LATENCY 5000
#define STAMPING 3000
#define COMPILING 30000000
#define MODE(name) (!strcmp(getenv("SCRIPTED_DEVICE"), #name))

static uint64_t free_at, allocated, events, most_events, commands;
static void (*notify)(const char *, const void *, size_t, void *);
static void *notify_data;

static uint64_t device_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t nanos = now.tv_sec * 1000000000ull + now.tv_nsec;
    return MODE(drift) ? 1700000000000000000ull + nanos + nanos / 10000 * 3 : nanos;
}

__attribute__((destructor)) static void print_events(void) {
    if (getenv("SCRIPTED_COUNT_EVENTS")) printf("%lu\n", most_events);
}

static uint64_t answer_number(const uint64_t *outputs, uint64_t number, size_t size) { return answer(outputs, &number, size); }

static uint64_t enqueue(struct object *queue, uint64_t duration, uint64_t output) {
    uint64_t now = device_time(), start = free_at > now + LATENCY ? free_at : now + LATENCY;
    free_at = start + duration;
    if (output && MODE(gpu)) free_at += STAMPING;
    if (!output) return CL_SUCCESS;
    struct object *event = *(struct object **)output = create(0);
    event->properties = queue->properties;
    memcpy(event->stamps, (uint64_t[]){now, now + 100, start, free_at}, sizeof event->stamps);
    event->ends = free_at;
    if (MODE(nonsense)) memcpy(event->stamps, commands++ % 2 ? (uint64_t[]){0, 1, 2, 3} : (uint64_t[]){now, now, start, start - 9}, sizeof event->stamps);
    if (++events > most_events) most_events = events;
    return CL_SUCCESS;
}

static uint64_t describe_device(cl_uint query, const uint64_t *outputs) {
    if (query == CL_DEVICE_NAME) return answer_text(outputs, "Scripted device");
    if (query == CL_DEVICE_TYPE) return answer_number(outputs, MODE(gpu) ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU, 8);
    if (query == CL_DEVICE_AVAILABLE) return answer_number(outputs, !MODE(taken), 4);
    if (query == CL_DEVICE_GLOBAL_MEM_SIZE) return answer_number(outputs, 1 << 20, 8);
    return CL_INVALID_VALUE;
}

static uint64_t behave_as_device(const char *name, const uint64_t *a) {
    struct object *first = (struct object *)a[0];
    int is_over = strstr(name, "Event") && first && device_time() >= first->ends && !MODE(fault);
    if (IS(clGetDeviceInfo)) return describe_device(a[1], a + 2);
    if (IS(clCreateContext) && MODE(taken)) return *(cl_int *)a[5] = CL_DEVICE_NOT_AVAILABLE, 0;
    if (IS(clCreateContext)) return notify = (void *)a[3], notify_data = (void *)a[4], (uint64_t)create(a[5]);
    if (IS(clGetContextInfo) && MODE(brittle)) abort();
    if (IS(clGetContextInfo)) return answer_number(a + 2, (uint64_t)&device, 8);
    if (IS(clCreateCommandQueue)) return first = create(a[3]), first->properties = a[2], (uint64_t)first;
    if (IS(clCreateBuffer)) return allocated += a[2], (uint64_t)create(a[4]);
    if (IS(clCreateProgramWithSource)) return (uint64_t)create(a[4]);
    if (IS(clCreateKernel)) return (uint64_t)create(a[2]);
    if (IS(clEnqueueNDRangeKernel) && MODE(full) && allocated > 1 << 20) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    if (IS(clEnqueueNDRangeKernel) && MODE(compiling) && !((struct object *)a[1])->ends++) return enqueue(first, COMPILING, a[8]);
    if ((IS(clGetProgramInfo) || IS(clGetKernelWorkGroupInfo)) && MODE(compiling)) usleep(COMPILING / 1000);
    if (IS(clEnqueueNDRangeKernel)) return enqueue(first, *(size_t *)a[4], a[8]);
    if (IS(clFlush) || IS(clWaitForEvents)) return puts(name), CL_SUCCESS;
    if (IS(clFinish) && MODE(fault)) {
        if (notify) notify("Unknown error executing clFinish\n", NULL, 0, notify_data);
        return -9999;
    }
    if (IS(clFinish) && MODE(late) && getenv("SCRIPTED_FAULT")) return CL_OUT_OF_RESOURCES;
    if (IS(clFinish)) {
        while (device_time() < free_at) {}
        return puts(name), CL_SUCCESS;
    }
    if (IS(clGetEventInfo)) return answer_number(a + 2, MODE(fault) ? -9999 : is_over ? CL_COMPLETE : CL_RUNNING, 4);
    if (IS(clGetEventProfilingInfo) && !(is_over && first->properties & CL_QUEUE_PROFILING_ENABLE)) return CL_PROFILING_INFO_NOT_AVAILABLE;
    if (IS(clGetEventProfilingInfo)) return answer_number(a + 2, first->stamps[(cl_uint)a[1] - CL_PROFILING_COMMAND_QUEUED], 8);
    if (IS(clRetainEvent)) first->references++;
    if (IS(clReleaseEvent) && !--first->references) events--, free(first);
    return strstr(name, "Info") ? CL_INVALID_VALUE : CL_SUCCESS;
}
