/* A user's own layer, which counts calls. */
#include "hazard.h"

#include <CL/cl_layer.h>

static const cl_icd_dispatch *below;
static cl_icd_dispatch table;
static long count;

static cl_int counted(cl_platform_id platform, cl_platform_info name, size_t size, void *value, size_t *size_ret) {
    count++;
    return below->clGetPlatformInfo(platform, name, size, value, size_ret);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_ret) {
    if (name != CL_LAYER_API_VERSION || size < 4 || size_ret) return CL_INVALID_VALUE;
    *(cl_uint *)value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_ret, const cl_icd_dispatch **table_ret) {
    below = target;
    table.clGetPlatformInfo = counted;
    *entries_ret = entries < 2 ? entries : 2;
    *table_ret = &table;
    return CL_SUCCESS;
}

__attribute__((destructor)) static void report(void) { printf("the layer saw %ld\n", count); }
