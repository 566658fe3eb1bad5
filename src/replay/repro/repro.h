/* Helpers for repro.c: they choose a device, load files, and check statuses and results. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

/* The exit statuses besides 0. */
enum { REPRODUCED = 1, CANNOT_RUN = 2 };
enum number_class { SIGNED, UNSIGNED, FLOAT };

static double tolerance;
static int has_differed;

static inline const char *status_name(cl_int status) {
    switch (status) {
    /* statuses */
    default: return "an unknown status";
    }
}

static inline void check(cl_int status, const char *call) {
    if (status == CL_SUCCESS) return;
    printf("%.*s failed with %s (%d)\n", (int)strcspn(call, "("), call, status_name(status), status);
    exit(REPRODUCED);
}

static inline void give_up(const char *problem, const char *subject) {
    fprintf(stderr, "%s %s\n", problem, subject);
    exit(CANNOT_RUN);
}

/* Page-aligned memory, with a zero after it. It is never freed. */
static inline void *zeros(size_t size) {
    char *memory = calloc(size + 4097, 1);
    if (!memory) give_up("out of", "memory");
    return memory + (4096 - (size_t)memory % 4096) % 4096;
}

static inline void *load(const char *name) {
    FILE *file = fopen(name, "rb");
    if (!file || fseek(file, 0, SEEK_END)) give_up("run this in its own folder: cannot read", name);
    size_t size = ftell(file);
    void *contents = zeros(size);
    rewind(file);
    if (fread(contents, 1, size, file) != size) give_up("cannot read", name);
    fclose(file);
    return contents;
}

static inline void check_build(cl_int status, const char *call, cl_program program, cl_device_id device) {
    size_t size = 0;
    if (status != CL_SUCCESS && program) clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    if (size > 1) {
        char *log = zeros(size);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        puts(log);
    }
    check(status, call);
}

/* The device that the first argument names, or else the recorded one, or else the first. */
static inline cl_device_id choose_device(int argc, char **argv, const char *recorded) {
    cl_platform_id platforms[16];
    cl_device_id devices[256], chosen = NULL;
    cl_uint platform_count = 0, count = 0;
    char name[1024] = "", number[16];
    setvbuf(stdout, NULL, _IONBF, 0);
    tolerance = argc > 2 ? atof(argv[2]) : 0;
    clGetPlatformIDs(16, platforms, &platform_count);
    for (cl_uint i = 0; i < platform_count && i < 16; i++) {
        cl_uint more = 0;
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 16, devices + count, &more);
        count += more < 16 ? more : 16;
    }
    int is_number = argc > 1 && strspn(argv[1], "0123456789") == strlen(argv[1]) && (cl_uint)atoi(argv[1]) < count;
    for (cl_uint i = 0; i < count && !chosen; i++) {
        clGetDeviceInfo(devices[i], CL_DEVICE_NAME, sizeof name, name, NULL);
        snprintf(number, sizeof number, "%u", i);
        if (is_number ? !strcmp(number, argv[1]) : !!strstr(name, argc > 1 ? argv[1] : recorded)) chosen = devices[i];
    }
    if (!chosen && (argc > 1 || count == 0)) give_up("there is no OpenCL device", argc > 1 ? argv[1] : "");
    if (!chosen) chosen = devices[0];
    clGetDeviceInfo(chosen, CL_DEVICE_NAME, sizeof name, name, NULL);
    printf("device: %s\n", name);
    return chosen;
}

static inline cl_platform_id platform_of(cl_device_id device) {
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    return platform;
}

/* New memory held zeros in the recorded run. These fill it through a queue of their own. */
static inline cl_command_queue begin_clearing(cl_context context) {
    cl_device_id device;
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL));
    return clCreateCommandQueue(context, device, 0, NULL);
}

static inline void end_clearing(cl_command_queue queue) {
    CHECK(clFinish(queue));
    clReleaseCommandQueue(queue);
}

static inline void clear_buffer(cl_context context, cl_mem buffer, size_t size) {
    cl_command_queue queue = begin_clearing(context);
    clEnqueueFillBuffer(queue, buffer, "", 1, 0, size, 0, NULL, NULL);
    end_clearing(queue);
}

static inline void clear_image(cl_context context, cl_mem image, size_t width, size_t height, size_t depth) {
    cl_command_queue queue = begin_clearing(context);
    clEnqueueFillImage(queue, image, (cl_uint[4]){0}, (size_t[3]){0}, (size_t[]){width, height, depth}, 0, NULL, NULL);
    end_clearing(queue);
}

static inline void clear_shared(cl_context context, void *shared, size_t size) {
    cl_command_queue queue = begin_clearing(context);
    clEnqueueSVMMemFill(queue, shared, "", 1, size, 0, NULL, NULL);
    end_clearing(queue);
}

static inline double magnitude(double number) {
    return number < 0 ? -number : number;
}

static inline double half_value(cl_ushort bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? CL_NAN : CL_INFINITY)
                  : exponent     ? (1024 + fraction) / 33554432.0 * (1 << exponent)
                                 : fraction / 16777216.0;
    return bits >> 15 ? -size : size;
}

static inline double value_at(const char *bytes, enum number_class class, size_t width) {
    union { cl_ulong bits; cl_float single; cl_double wide; } number = {0};
    int unused = 64 - 8 * (int)width;
    memcpy(&number, bytes, width);
    if (class == FLOAT) return width == 2 ? half_value((cl_ushort)number.bits) : width == 4 ? number.single : number.wide;
    return class == SIGNED ? (double)((cl_long)(number.bits << unused) >> unused) : (double)number.bits;
}

/* Two numbers match if they differ by at most the tolerance, or by that share of the expected one. */
static inline void compare(const char *name, const char *found, const char *expected, size_t size,
                           enum number_class class, size_t width) {
    size_t wrong = 0;
    for (size_t at = 0; at < size; at += width) {
        double is = value_at(found + at, class, width), was = value_at(expected + at, class, width);
        int matches = !memcmp(found + at, expected + at, width)
                      || (class == FLOAT && (is == was || (is != is && was != was)))
                      || (tolerance > 0 && was - was == 0
                          && magnitude(is - was) <= tolerance * (magnitude(was) > 1 ? magnitude(was) : 1));
        if (!matches && ++wrong <= 5) printf("%s[%zu] is %.9g, and should be %.9g\n", name, at / width, is, was);
    }
    printf("%s: %zu of %zu elements differ\n", name, wrong, size / width);
    has_differed |= wrong > 0;
}

static inline int conclude(const char *if_right) {
    if (!has_differed) puts(if_right);
    return has_differed ? REPRODUCED : 0;
}
