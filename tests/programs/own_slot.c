/* Opens a loader, and calls a function whose slot the driver fills with an interposable symbol. */
#include "hazard.h"

#define CALL(name) ((__typeof__(&name))dlsym(loader, #name))

int main(void) {
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    cl_platform_id first;
    cl_device_id id;
    cl_int status;
    CALL(clGetPlatformIDs)(1, &first, NULL);
    CALL(clGetDeviceIDs)(first, CL_DEVICE_TYPE_ALL, 1, &id, NULL);
    CALL(clCreateCommandQueueWithProperties)(CALL(clCreateContext)(NULL, 1, &id, NULL, NULL, NULL), id, NULL, &status);
    printf("%d\n", status);
    return 0;
}
