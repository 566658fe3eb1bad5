/* Every function of the API table, as listed in functions.inc, which the tests derive. Unless a
 * script answers, the driver is a minimal device that has command buffers of version 0.9.8. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

#define EXPORT __attribute__((visibility("default")))
#define IS(function) (!strcmp(name, #function))

EXPORT script scripted;
EXPORT const char *scripted_name;
EXPORT void *table[256];
static struct object *platform, device = {.dispatch = table};
static void *find(const char *name);

/* Scripts need to know the platform's address. */
__attribute__((constructor)) static void make_platform(void) {
    platform = mmap((void *)0x0fff0000, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    platform->dispatch = table;
}

static uint64_t answer(const uint64_t *outputs, const void *value, size_t size) {
    if (outputs[1] && outputs[0] < size) return CL_INVALID_VALUE;
    if (outputs[1]) memcpy((void *)outputs[1], value, size);
    if (outputs[2]) *(size_t *)outputs[2] = size;
    return CL_SUCCESS;
}

static uint64_t answer_text(const uint64_t *outputs, const char *text) { return answer(outputs, text, strlen(text) + 1); }

static uint64_t list_one(const uint64_t *outputs, struct object *only) {
    if (outputs[1]) *(struct object **)outputs[1] = only;
    if (outputs[2]) *(cl_uint *)outputs[2] = 1;
    return CL_SUCCESS;
}

static struct object *create(uint64_t errcode_ret) {
    struct object *object = calloc(1, sizeof *object);
    *object = (struct object){.dispatch = table, .references = 1};
    if (errcode_ret) *(cl_int *)errcode_ret = CL_SUCCESS;
    return object;
}

#include "device.h"

static uint64_t behave(const char *name, const uint64_t *a) {
    if (scripted && !strcmp(name, scripted_name)) {
        script once = scripted;
        scripted = NULL;
        return once(a);
    }
    if (IS(clIcdGetPlatformIDsKHR)) return list_one(a, platform);
    if (IS(clGetDeviceIDs)) return (cl_uint)a[1] & CL_DEVICE_TYPE_CPU ? list_one(a + 2, &device) : (uint64_t)CL_DEVICE_NOT_FOUND;
    if (IS(clGetExtensionFunctionAddressForPlatform)) return (uint64_t)find((const char *)a[1]);
    if (IS(clGetExtensionFunctionAddress)) return (uint64_t)find((const char *)a[0]);
    if (IS(clGetPlatformInfo)) {
        switch ((cl_uint)a[1]) {
        case CL_PLATFORM_EXTENSIONS: return answer_text(a + 2, "cl_khr_icd");
        case CL_PLATFORM_VERSION: return answer_text(a + 2, "OpenCL 3.0 scripted");
        case CL_PLATFORM_ICD_SUFFIX_KHR: return answer_text(a + 2, "TEST");
        default: return answer_text(a + 2, "Scripted");
        }
    }
    /* As PoCL 6 does, it writes to an event that it has not made. */
    if (IS(clEnqueueSVMMemcpy)) return a[7] ? (*(int **)a[7])[20] = 1 : 0, (uint64_t)CL_MEM_COPY_OVERLAP;
    if (getenv("SCRIPTED_DEVICE")) return behave_as_device(name, a);
    if (IS(clGetDeviceInfo) && (cl_uint)a[1] == CL_DEVICE_EXTENSIONS_WITH_VERSION) {
        cl_version version = CL_MAKE_VERSION(0, 9, getenv("SCRIPTED_OLD_EXTENSIONS") ? 0 : 8);
        cl_name_version list[] = {{version, "cl_khr_command_buffer"}, {version, "cl_khr_command_buffer_mutable_dispatch"}};
        return answer(a + 2, list, sizeof list);
    }
    if (IS(clCreateContext)) return (uint64_t)create(a[5]);
    if (IS(clCreateBuffer)) return (uint64_t)create(a[4]);
    if (IS(clCreateCommandQueue) || IS(clCreateCommandBufferKHR)) return (uint64_t)create(a[3]);
    if (IS(clEnqueueMarkerWithWaitList)) return *(struct object **)a[3] = create(0), CL_SUCCESS;
    if (IS(clFinish)) return CL_SUCCESS;
    if (IS(clCommandCopyBufferKHR) && a[7] == 8) return CL_SUCCESS;
    return CL_INVALID_OPERATION;
}

#define U uint64_t
#define FUNCTION(slot, name) \
    static U stub_##name(U a, U b, U c, U d, U e, U f, U g, U h, U i, U j, U k, U l, U m, U n, U o, U p) { \
        return behave(#name, (U[MAX_ARGS]){a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}); \
    }
#include "functions.inc"
FUNCTION(-1, clSecretFunctionTEST)
#undef FUNCTION

#ifdef INTERPOSABLE
EXPORT cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id id, const cl_queue_properties *list, cl_int *status) {
    return (void)context, (void)id, (void)list, (cl_command_queue)create((uint64_t)status);
}
#endif

static void *find(const char *name) {
#define FUNCTION(slot, function) \
    if (slot >= 0) table[slot < 0 ? 0 : slot] = stub_##function; \
    if (!strcmp(name, #function)) found = stub_##function;
    void *found = NULL;
#include "functions.inc"
    FUNCTION(-1, clSecretFunctionTEST)
#ifdef INTERPOSABLE
    for (int slot = 0; slot < 256; slot++) {
        if (table[slot] == stub_clCreateCommandQueueWithProperties) table[slot] = clCreateCommandQueueWithProperties;
    }
#endif
    return found;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name) { return find(name); }
