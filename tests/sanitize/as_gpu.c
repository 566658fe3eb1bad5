/* A layer that calls each device a GPU, so that the sanitizer guards buffers in the way that it does on one. */
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl_layer.h>

static cl_icd_dispatch table;
static const cl_icd_dispatch *below;

static cl_int CL_API_CALL device_info(cl_device_id device, cl_device_info query, size_t size, void *value, size_t *size_ret)
{
    cl_int status = below->clGetDeviceInfo(device, query, size, value, size_ret);
    if (status == CL_SUCCESS && query == CL_DEVICE_TYPE && value) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return status;
}

cl_int CL_API_CALL clGetLayerInfo(cl_layer_info query, size_t size, void *value, size_t *size_ret)
{
    if (query != CL_LAYER_API_VERSION || (value && size < sizeof(cl_layer_api_version))) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size_ret) *size_ret = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int CL_API_CALL clInitLayer(cl_uint count, const cl_icd_dispatch *target, cl_uint *count_ret, const cl_icd_dispatch **own)
{
    (void)count;
    below = target;
    table.clGetDeviceInfo = device_info;
    *count_ret = sizeof table / sizeof(void *);
    *own = &table;
    return CL_SUCCESS;
}
