/* Shared by the programs that each meet one hazard. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(99)))

static inline cl_platform_id platform(void) {
    static cl_platform_id first;
    if (!first) MUST(clGetPlatformIDs(1, &first, NULL) == CL_SUCCESS);
    return first;
}

/* The call that the tests count. Its number is its param_value_size. */
static inline void ping(size_t number) {
    size_t size;
    MUST(clGetPlatformInfo(platform(), CL_PLATFORM_NAME, number, NULL, &size) == CL_SUCCESS);
}

static inline void pings(size_t count) {
    for (size_t number = 0; number < count; number++) ping(number);
}

static inline cl_device_id device(void) {
    static cl_device_id first;
    if (!first) MUST(clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 1, &first, NULL) == CL_SUCCESS);
    return first;
}

static inline cl_context context(void) {
    static cl_context only;
    cl_device_id id = device();
    if (!only) MUST(only = clCreateContext(NULL, 1, &id, NULL, NULL, NULL));
    return only;
}

static inline cl_command_queue new_queue(cl_command_queue_properties properties) {
    cl_command_queue queue = clCreateCommandQueue(context(), device(), properties, NULL);
    MUST(queue);
    return queue;
}

static inline cl_mem new_buffer(size_t size) {
    cl_mem buffer = clCreateBuffer(context(), CL_MEM_READ_WRITE, size, NULL, NULL);
    MUST(buffer);
    return buffer;
}

static inline cl_kernel new_kernel(const char *source, const char *name) {
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    MUST(kernel);
    clReleaseProgram(program);
    return kernel;
}

/* Has the driver call `callback` on this thread, from inside clReleaseMemObject. */
static inline void call_back(void (*callback)(cl_mem, void *)) {
    cl_mem buffer = new_buffer(64);
    MUST(clSetMemObjectDestructorCallback(buffer, callback, NULL) == CL_SUCCESS);
    MUST(clReleaseMemObject(buffer) == CL_SUCCESS);
}

static inline void run_thread(void *(*work)(void *)) {
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static inline void say(const char *line) {
    puts(line);
    fflush(stdout);
}
