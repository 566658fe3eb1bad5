/* Passes wild pointers and counts beside an argument that makes the loader refuse the call. */
#include "hazard.h"

int main(void) {
    void *wild = (void *)0xdead0000;
    static size_t sizes[3] = {7, 8, 9};
    platform();
    printf("%d\n", clEnqueueNDRangeKernel(NULL, wild, 3, wild, sizes, (size_t *)-8, 0xffffffff, wild, wild));
    printf("%d\n", clSetKernelArg(NULL, 0, (size_t)-1, sizes));
    printf("%d\n", clBuildProgram(NULL, 9, wild, wild, NULL, NULL));
    printf("%d\n", clGetDeviceInfo(NULL, CL_DEVICE_NAME, 100, wild, wild));
    printf("%p\n", (void *)clCreateProgramWithSource(NULL, 2, (const char *[]){wild, "text"}, NULL, NULL));
    printf("%p\n", (void *)clCreateProgramWithSource(NULL, 0xffffffff, wild, wild, NULL));
    printf("%p\n", (void *)clCreateCommandQueueWithProperties(NULL, NULL, wild, NULL));
    printf("%p\n", (void *)clCreateProgramWithIL(NULL, sizes, (size_t)1 << 60, NULL));
    printf("%p\n", clSVMAlloc(context(), 0, (size_t)1 << 60, 0));
    return 0;
}
