/* Prints all that could tell a program that its commands are being timed. */
#include "hazard.h"

static void on_destroyed(cl_mem buffer, void *data) { printf("%s destroyed %d\n", (char *)data, !!buffer); }
static void on_built(cl_program program, void *data) { printf("%s built %d\n", (char *)data, !!program); }

/* PoCL's threads drop their own references a moment after a wait has returned. */
static void settle(cl_command_queue queue) { clFinish(queue), usleep(50000); }

static void examine(cl_command_queue queue) {
    cl_queue_properties bits = 9, list[8] = {0};
    size_t size = 9;
    cl_ulong time;
    cl_uint events = 9, queues = 9;
    cl_event event;
    printf("properties %d", clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL));
    printf(" %lu, list %d", bits, clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    printf(" %zu %lu %lu\n", size, list[0], list[1]);
    cl_mem buffer = new_buffer(64);
    clSetMemObjectDestructorCallback(buffer, on_destroyed, "buffer");
    MUST(clEnqueueFillBuffer(queue, buffer, &size, 8, 0, 64, 0, NULL, &event) == CL_SUCCESS);
    MUST(clEnqueueFillBuffer(queue, buffer, &size, 8, 0, 64, 1, &event, NULL) == CL_SUCCESS);
    settle(queue);
    printf("times %d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof events, &events, NULL);
    clReleaseEvent(event);
    clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof queues, &queues, NULL);
    printf("references %u %u, marker %d\n", events, queues, clEnqueueMarker(queue, NULL));
    clReleaseMemObject(buffer);
    say("released");
    clReleaseCommandQueue(queue);
}

int main(void) {
    const cl_queue_properties *lists[] = {
        NULL,
        (cl_queue_properties[]){0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
    };
    for (int i = 0; i < 4; i++) examine(clCreateCommandQueueWithProperties(context(), device(), lists[i], NULL));
    examine(new_queue(0));
    const char *source = "kernel void nothing() {}";
    return clBuildProgram(clCreateProgramWithSource(context(), 1, &source, NULL, NULL), 0, NULL, "", on_built, "program");
}
