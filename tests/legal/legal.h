/* Shared by the programs that break no rule, though they may look as if they did. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <string.h>

#include "../cases/case.h"

#define OK(call) must((call), #call)

/* Has stand-in-driver.c answer `function` with `status` from now on. */
static inline void fail_with(const char *function, cl_int status)
{
    char setting[100];
    snprintf(setting, sizeof setting, "%s %d", function, status);
    setenv("STAND_IN_FAILS", setting, 1);
}

/* An extension function, with no prototype. */
#define EXTENSION(result, name) ((result(*)())clGetExtensionFunctionAddressForPlatform(first_platform(), #name))

/* The source's kernel "k". */
static inline cl_kernel build_with(cl_context ctx, const char *source, const char *options)
{
    cl_int err;
    cl_program program = new_program(ctx, source);
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "k", &err);
    OK(err);
    return kernel;
}

static inline void launch(cl_command_queue queue, cl_kernel kernel)
{
    size_t one = 1;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    OK(clFinish(queue));
}

static inline int first_int(cl_command_queue queue, cl_mem buffer)
{
    int value;
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &value, 0, NULL, NULL));
    return value;
}
