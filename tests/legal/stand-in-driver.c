/* An ICD for versions and extensions that no installed driver has. It accepts every call, and does no work.
 * Its limits are those of AMD's runtime: 256 work-items for the device, and 1024 for AMD's own query and a kernel.
 * Every kernel is called "k", has one parameter, and comes without argument info.
 *   STAND_IN_VERSION     replaces "OpenCL 3.1 stand-in"; when it is empty, the query fails
 *   STAND_IN_EXTENSIONS  replaces the device's extensions; when it is "?", the query fails
 *   STAND_IN_REVISION    "7" gives cl_khr_command_buffer the revision 0.9.7
 *   STAND_IN_FAILS       "clFinish -5" makes that function give that status; see fail_with in legal.h */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define EXTENSIONS \
    "cl_khr_mipmap_image cl_intel_planar_yuv cl_khr_external_memory cl_khr_external_memory_dma_buf cl_khr_semaphore " \
    "cl_amd_device_attribute_query cl_intel_va_api_media_sharing cl_intel_unified_shared_memory"

typedef struct {
    cl_icd_dispatch *table;
} Object;

static cl_icd_dispatch table;
static Object platform = {&table}, device = {&table}, default_queue = {&table}, *latest_program;

static const char *setting(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

static cl_int status_of(const char *function) {
    const char *fails = setting("STAND_IN_FAILS", "");
    size_t length = strlen(function);
    return !strncmp(fails, function, length) && fails[length] == ' ' ? atoi(fails + length) : CL_SUCCESS;
}

static void *make(const char *function, cl_int *errcode_ret) {
    cl_int status = status_of(function);
    if (errcode_ret) *errcode_ret = status;
    if (status) return NULL;
    Object *object = malloc(64);
    object->table = &table;
    return object;
}

static cl_int give(const void *value, size_t size, size_t room, void *out, size_t *size_ret) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_ret) *size_ret = size;
    return CL_SUCCESS;
}

#define INFO cl_uint query, size_t room, void *out, size_t *size_ret
#define TEXT(text) give(text, strlen(text) + 1, room, out, size_ret)
#define VALUES(type, ...) give((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), room, out, size_ret)

static cl_int platform_info(void *object, INFO) {
    if (query == CL_PLATFORM_EXTENSIONS) return TEXT("cl_khr_icd");
    if (query == CL_PLATFORM_VERSION) return TEXT("OpenCL 3.1 stand-in");
    return TEXT("Stand-in");
}

static cl_int device_info(void *object, INFO) {
    const char *version = setting("STAND_IN_VERSION", "OpenCL 3.1 stand-in");
    const char *extensions = setting("STAND_IN_EXTENSIONS", EXTENSIONS);
    const char *revision = getenv("STAND_IN_REVISION");
    switch (query) {
    case CL_DEVICE_NAME: return TEXT("Stand-in device");
    case CL_DEVICE_VERSION: return *version ? TEXT(version) : CL_INVALID_VALUE;
    case CL_DEVICE_EXTENSIONS: return strcmp(extensions, "?") ? TEXT(extensions) : CL_INVALID_VALUE;
    case CL_DEVICE_EXTENSIONS_WITH_VERSION:
        if (!revision) return CL_INVALID_VALUE;
        return VALUES(cl_name_version, {CL_MAKE_VERSION(0, 9, atoi(revision)), "cl_khr_command_buffer"});
    case CL_DEVICE_TYPE: return VALUES(cl_ulong, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_IMAGE_SUPPORT: return VALUES(cl_uint, CL_TRUE);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return VALUES(size_t, 256);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD: return VALUES(size_t, 1024);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return VALUES(size_t, 1024, 1024, 1024);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return VALUES(cl_ulong, 1ul << 30);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int context_info(void *object, INFO) { return query == CL_CONTEXT_DEVICES ? VALUES(void *, &device) : CL_INVALID_VALUE; }
static cl_int program_info(void *object, INFO) { return query == CL_PROGRAM_DEVICES ? VALUES(void *, &device) : CL_INVALID_VALUE; }

static cl_int build_info(void *object, void *on, INFO) {
    return query == CL_PROGRAM_BUILD_STATUS ? VALUES(cl_int, CL_BUILD_SUCCESS) : CL_INVALID_VALUE;
}

static cl_int kernel_info(void *object, INFO) {
    if (query == CL_KERNEL_NUM_ARGS) return VALUES(cl_uint, 1);
    if (query == CL_KERNEL_PROGRAM) return VALUES(void *, latest_program);
    return query == CL_KERNEL_FUNCTION_NAME ? TEXT("k") : CL_INVALID_VALUE;
}

static cl_int work_group_info(void *object, void *on, INFO) {
    return query == CL_KERNEL_WORK_GROUP_SIZE ? VALUES(size_t, 1024) : CL_INVALID_VALUE;
}

static cl_int accept(void) { return CL_SUCCESS; }
static cl_int no_answer(void) { return CL_INVALID_VALUE; }

static cl_int list_devices(void *owner, cl_ulong type, cl_uint room, void **devices, cl_uint *count) {
    if (devices) *devices = &device;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static void *create_queue(void *context, void *on, cl_ulong *properties, cl_int *errcode_ret) {
    void *queue = make("clCreateCommandQueueWithProperties", errcode_ret);
    int is_default = properties && properties[0] == CL_QUEUE_PROPERTIES && properties[1] & CL_QUEUE_ON_DEVICE_DEFAULT;
    return queue && is_default ? &default_queue : queue;
}

static void *create_program(void *context, cl_uint count, void *strings, void *lengths, cl_int *errcode_ret) {
    return latest_program = make("clCreateProgramWithSource", errcode_ret);
}

static void *host_alloc(void *context, void *properties, size_t size, cl_uint alignment, cl_int *errcode_ret) {
    return make("clHostMemAllocINTEL", errcode_ret) ? malloc(size) : NULL;
}

/* The functions that make an object, each with the place of its errcode_ret, and those that only give a status. */
#define MAKERS(X) \
    X(clCreateContext, 5) X(clCreateCommandQueue, 3) X(clCreateBuffer, 4) X(clCreateBufferWithProperties, 5) \
    X(clCreateSubBuffer, 4) X(clCreateImage, 5) X(clCreateImageWithProperties, 6) X(clCreateSampler, 4) \
    X(clCreateProgramWithIL, 3) X(clCreateKernel, 2)
#define OTHERS(X) \
    X(clBuildProgram) X(clSetKernelArg) X(clEnqueueNDRangeKernel) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) \
    X(clEnqueueCopyImage) X(clEnqueueFillBuffer) X(clEnqueueSVMMemFill) X(clWaitForEvents) X(clFlush) X(clFinish)

#define DEFINE_MAKER(name, at) \
    static void *own_##name(void *a, void *b, void *c, void *d, void *e, void *f, void *g) { \
        return make(#name, (void *[]){a, b, c, d, e, f, g}[at]); \
    }
#define DEFINE_OTHER(name) \
    static cl_int own_##name(void) { return status_of(#name); }
MAKERS(DEFINE_MAKER)
OTHERS(DEFINE_OTHER)
DEFINE_MAKER(clCreateSemaphoreWithPropertiesKHR, 2)
DEFINE_MAKER(clCreateCommandBufferKHR, 3)

static cl_int command_buffer_info(void *object, INFO) { return VALUES(cl_uint, 2); }

static void *find_extension(void *owner, const char *name) {
    if (!strcmp(name, "clCreateSemaphoreWithPropertiesKHR")) return own_clCreateSemaphoreWithPropertiesKHR;
    if (!strcmp(name, "clCreateCommandBufferKHR")) return own_clCreateCommandBufferKHR;
    if (!strcmp(name, "clGetCommandBufferInfoKHR")) return command_buffer_info;
    if (!strcmp(name, "clHostMemAllocINTEL")) return host_alloc;
    return strncmp(name, "clEnqueue", 9) && strncmp(name, "clSet", 5) ? NULL : accept;
}

static cl_int list_platforms(cl_uint room, void **platforms, cl_uint *count) {
    for (size_t slot = 0; slot < sizeof table / sizeof(void *); slot++) ((void **)&table)[slot] = accept;
#define SET(name, function) table.name = (void *)function;
#define SET_OWN(name, ...) SET(name, own_##name)
    MAKERS(SET_OWN)
    OTHERS(SET_OWN)
    SET(clGetPlatformInfo, platform_info)
    SET(clGetDeviceIDs, list_devices)
    SET(clGetDeviceInfo, device_info)
    SET(clGetContextInfo, context_info)
    SET(clCreateCommandQueueWithProperties, create_queue)
    SET(clGetSupportedImageFormats, no_answer)
    SET(clCreateProgramWithSource, create_program)
    SET(clGetProgramInfo, program_info)
    SET(clGetProgramBuildInfo, build_info)
    SET(clGetKernelInfo, kernel_info)
    SET(clGetKernelArgInfo, no_answer)
    SET(clGetKernelWorkGroupInfo, work_group_info)
    SET(clGetExtensionFunctionAddressForPlatform, find_extension)
    if (platforms) *platforms = &platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return list_platforms;
    return strcmp(name, "clGetPlatformInfo") ? NULL : platform_info;
}
