/* usage: replaying MIB. Writes that much data, none of it twice. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

enum { SIZE = 4 << 20, PAGE = 4096 };

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (argc != 2 || clGetPlatformIDs(1, &platform, NULL)) return 2;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, SIZE, NULL, NULL);
    static int data[SIZE / sizeof(int)];
    for (size_t i = 0; i < SIZE / sizeof(int); i++) data[i] = rand();

    for (int round = 0; round < atoi(argv[1]) / (SIZE >> 20); round++) {
        for (size_t at = 0; at < SIZE; at += PAGE) data[at / sizeof(int)] = round;
        if (clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, SIZE, data, 0, NULL, NULL)) return 1;
    }
}
