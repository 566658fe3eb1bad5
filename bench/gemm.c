/* Multiplies two matrices with CLBlast, again and again. usage: gemm SIDE COUNT */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111 };
typedef int Sgemm(int, int, int, size_t, size_t, size_t, float, cl_mem, size_t, size_t, cl_mem, size_t, size_t, float,
                  cl_mem, size_t, size_t, cl_command_queue *, cl_event *);

int main(int argc, char **argv) {
    Sgemm *sgemm = (Sgemm *)dlsym(dlopen("libclblast.so.1", RTLD_NOW), "CLBlastSgemm");
    cl_platform_id platform;
    cl_device_id device;
    if (argc != 3 || !sgemm) return 2;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    size_t n = atoi(argv[1]);
    float *zeros = calloc(n * n, sizeof(float));
    cl_mem m[3];
    for (int i = 0; i < 3; i++) m[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * n * sizeof(float), zeros, NULL);
    for (int turn = atoi(argv[2]); turn > 0; turn--) {
        if (sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, m[0], 0, n, m[1], 0, n, 0, m[2], 0, n, &queue, NULL)) return 1;
        clFinish(queue);
    }
    return 0;
}
