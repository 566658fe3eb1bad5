/* usage: awkward_launch [svm|linked|gated]. One launch with every awkward kind of argument, on an out-of-order queue. */
#include "hazard.h"

#define IS(name) (!strcmp(argv[argc - 1], #name))

static const char *source =
    "#include \"gain.h\"\n"
    "kernel void mixer(global float *whole, global float *part, global float *again, global const int2 *secret,\n"
    "                local float *tile, read_only image2d_t picture, sampler_t how, float bias) {\n"
    "    size_t i = get_global_id(0);\n"
    "    tile[get_local_id(0)] = read_imagef(picture, how, (int2)(i, 1)).x;\n"
    "    part[i] = GAIN * whole[i] + secret[i].y + tile[get_local_id(0)] + bias;\n"
    "    again[i] = whole[64 + i];\n"
    "}\n"
    "kernel void walk(global ulong *node) { node[1] += 1; }\n";

int main(int argc, char **argv) {
    cl_command_queue queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_program program = clCreateProgramWithSource(context(), 1, &source, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "-I include", NULL, NULL) == CL_SUCCESS);
    size_t items = 8, group = 4, one = 1;
    if (argc > 1) {
        cl_kernel walk = clCreateKernel(program, "walk", NULL);
        cl_ulong *node = clSVMAlloc(context(), CL_MEM_READ_WRITE, 16, 0);
        cl_event gate = IS(gated) ? clCreateUserEvent(context(), NULL) : NULL;
        node[0] = IS(linked) ? (cl_ulong)node : 0, node[1] = 41;
        clSetKernelArgSVMPointer(walk, 0, node);
        MUST(clEnqueueNDRangeKernel(queue, walk, 1, NULL, &one, NULL, !!gate, gate ? &gate : NULL, NULL) == CL_SUCCESS);
        if (gate) clSetUserEventStatus(gate, CL_COMPLETE);
        return clFinish(queue) | (node[1] != 42);
    }
    float values[128], pixels[2][8][4] = {{{0}}}, bias = 0.5f;
    int secrets[8][2];
    for (int i = 0; i < 128; i++) values[i] = i, pixels[1][i % 8][0] = 1000, secrets[i % 8][0] = 0, secrets[i % 8][1] = 100;
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 2};
    cl_mem whole = new_buffer(sizeof values), part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){256, 32}, NULL);
    cl_mem secret = clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, sizeof secrets, secrets, NULL);
    cl_mem picture = clCreateImage(context(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, pixels, NULL);
    cl_sampler how = clCreateSampler(context(), CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, NULL);
    cl_kernel kernel = clCreateKernel(program, "mixer", NULL);
    void *handles[] = {whole, part, whole, secret, NULL, picture, how};
    for (int i = 0; i < 7; i++) clSetKernelArg(kernel, i, handles[i] ? 8 : 64, handles[i] ? &handles[i] : NULL);
    clSetKernelArg(kernel, 7, sizeof bias, &bias);
    cl_event last;
    clEnqueueWriteBuffer(queue, whole, CL_FALSE, 0, sizeof values, values, 0, NULL, &last);
    for (int i = 0; i < 2; i++) MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 1, (cl_event[]){last}, &last) == CL_SUCCESS);
    clEnqueueReadBuffer(queue, whole, CL_TRUE, 0, sizeof values, values, 1, &last, NULL);
    return printf("%g\n", values[3]) < 0;
}
