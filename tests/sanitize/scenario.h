/* Each program here holds several scenarios. Usage: PROGRAM SCENARIO [fixed], where `fixed` runs the correct twin.
 * A comment with a scenario's name in brackets marks the line that its finding must name. */
#ifndef SCENARIO_H
#define SCENARIO_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include "../cases/case.h"

#include <string.h>

#define MUST(call) must(call, #call)
#define ARG(kernel, index, value) MUST(clSetKernelArg(kernel, index, sizeof(value), &(value)))
#define LAUNCH(queue, kernel, items) \
    MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, NULL, 0, NULL, NULL))

struct scenario {
    const char *name;
    void (*run)(void);
};

static cl_context ctx;
static cl_command_queue queue;
static int fixed;

static inline cl_mem buffer_with(cl_mem_flags flags, size_t bytes, void *host)
{
    cl_int err;
    cl_mem buffer = clCreateBuffer(ctx, flags, bytes, host, &err);
    must(err, "clCreateBuffer");
    return buffer;
}

static inline cl_mem zeroed_buffer(cl_mem_flags flags, size_t bytes)
{
    void *zeros = calloc(bytes, 1);
    cl_mem buffer = buffer_with(flags | CL_MEM_COPY_HOST_PTR, bytes, zeros);
    free(zeros);
    return buffer;
}

static inline cl_command_queue queue_with(cl_command_queue_properties properties)
{
    cl_int err;
    cl_command_queue made = clCreateCommandQueue(ctx, first_device(), properties, &err);
    must(err, "clCreateCommandQueue");
    return made;
}

static inline int run_scenario(const struct scenario *scenarios, int argc, char **argv)
{
    for (; argc > 1 && scenarios->name; scenarios++) {
        if (strcmp(scenarios->name, argv[1]) == 0) {
            fixed = argc > 2;
            ctx = new_context();
            queue = queue_with(0);
            scenarios->run();
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 2;
}

#endif
