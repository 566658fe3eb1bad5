/* A user's own preload, which counts calls and finds the real function with RTLD_NEXT. */
#include "hazard.h"

static long count;

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t size, void *value, size_t *size_ret) {
    __typeof__(&clGetPlatformInfo) next = dlsym(RTLD_NEXT, "clGetPlatformInfo");
    count++;
    return next(platform, name, size, value, size_ret);
}

__attribute__((destructor)) static void report(void) {
    if (count) printf("the preload saw %ld\n", count);
}
