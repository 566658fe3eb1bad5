/* Records a copy on every platform. PoCL's function lacks the parameter that version 0.9.5 added. */
#include "hazard.h"

typedef cl_int (*any)();

static void record_copy(cl_platform_id owner, int has_properties) {
    cl_device_id id;
    MUST(clGetDeviceIDs(owner, CL_DEVICE_TYPE_ALL, 1, &id, NULL) == CL_SUCCESS);
    cl_context own = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(own, id, 0, NULL);
    int cells[4] = {11, 22, 33, 44};
    cl_mem from = clCreateBuffer(own, CL_MEM_COPY_HOST_PTR, 16, cells, NULL), to = clCreateBuffer(own, 0, 16, NULL, NULL);
#define GET(name) clGetExtensionFunctionAddressForPlatform(owner, name)
    void *commands = ((void *(*)())GET("clCreateCommandBufferKHR"))(1, &queue, NULL, NULL);
    any copy = GET("clCommandCopyBufferKHR");
    MUST(!GET("clNoSuchFunctionKHR"));
    if (has_properties) {
        printf("%d\n", copy(commands, NULL, NULL, from, to, 4L, 0L, 8L, 0L, NULL, NULL, NULL));
        printf("%d\n", ((any)GET("clSecretFunctionTEST"))());
        return;
    }
    MUST(copy(commands, NULL, from, to, 4L, 0L, 8L, 0L, NULL, NULL, NULL) == CL_SUCCESS);
    MUST(((any)GET("clFinalizeCommandBufferKHR"))(commands) == CL_SUCCESS);
    MUST(((any)GET("clEnqueueCommandBufferKHR"))(0, NULL, commands, 0, NULL, NULL) == CL_SUCCESS);
    clFinish(queue);
    clEnqueueReadBuffer(queue, to, CL_TRUE, 0, 8, cells, 0, NULL, NULL);
    printf("%d %d\n", cells[0], cells[1]);
}

int main(void) {
    cl_platform_id all[2];
    cl_uint count;
    MUST(clGetPlatformIDs(2, all, &count) == CL_SUCCESS && count == 2);
    for (int scripted = 0; scripted < 2; scripted++) {
        for (int i = 0; i < 2; i++) {
            char name[64];
            clGetPlatformInfo(all[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
            if ((strcmp(name, "Scripted") == 0) == scripted) record_copy(all[i], scripted);
        }
    }
    return 0;
}
