/* usage: variations [CHANGE]. Passes one value of each kind, and changes one of them on request.
   What a program may leave to chance, such as padding, differs in every run. */
#include "hazard.h"

#define IS(name) (!strcmp(argv[argc - 1], #name))
#define OK(call) MUST((call) == CL_SUCCESS)
#define NOISE(variable) memset(&variable, getpid() % 255 + 1, sizeof variable)

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    MUST(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

int main(int argc, char **argv) {
    char source[1024], options[512];
    snprintf(source, sizeof source,
             "#include \"gain.h\"\n"
             "typedef struct { char tag; long count; float gain; float3 at; } settings;\n"
             "kernel void apply(global float *x, global float *y, settings s, float3 v, ulong seed, sampler_t how,\n"
             "                  global float *shared, local float *tile) {\n"
             "  x[0] = y[0] * GAIN + %d;\n"
             "}\n",
             IS(source) ? 2 : 1);
    write_file("gain.h", IS(include) ? "#define GAIN 3\n" : "#define GAIN 2\n");
    snprintf(options, sizeof options, "-I %s -D BY=%s", getcwd((char[400]){0}, 400), IS(options) ? "/3" : "/2");
    cl_program program = clCreateProgramWithSource(context(), 1, &(const char *){source}, NULL, NULL); /* source */
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL)); /* include options */
    cl_kernel kernels[] = {clCreateKernel(program, "apply", NULL), clCreateKernel(program, "apply", NULL)};

    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, IS(properties) ? CL_QUEUE_PROFILING_ENABLE : 0, 0};
    cl_command_queue queues[2];
    cl_mem buffers[2], images[2];
    cl_sampler samplers[2];
    float *shared[2];
    cl_image_desc description;
    NOISE(description);
    description.image_type = CL_MEM_OBJECT_IMAGE2D, description.buffer = NULL;
    description.image_width = IS(description) ? 8 : 4, description.image_height = IS(description) ? 4 : 8;
    description.image_row_pitch = description.image_slice_pitch = description.num_mip_levels = description.num_samples = 0;
    cl_image_format format = {CL_RGBA, IS(format) ? CL_SIGNED_INT32 : CL_FLOAT};
    for (int i = 0; i < 2; i++) {
        queues[i] = clCreateCommandQueueWithProperties(context(), device(), properties, NULL); /* properties */
        buffers[i] = clCreateBuffer(context(), IS(flags) ? CL_MEM_ALLOC_HOST_PTR : 0, 256, NULL, NULL); /* flags */
        MUST(images[i] = clCreateImage(context(), 0, &format, &description, NULL, NULL)); /* description format */
        samplers[i] = clCreateSampler(context(), CL_FALSE, CL_ADDRESS_NONE, CL_FILTER_NEAREST, NULL);
        MUST(shared[i] = clSVMAlloc(context(), CL_MEM_READ_WRITE, 1024, 0));
    }

    struct { cl_char tag; cl_long count; cl_float gain; cl_float3 at; } settings;
    cl_float3 vector;
    NOISE(settings), NOISE(vector);
    settings.tag = 1, settings.count = IS(member) ? 999 : 1, settings.gain = IS(fraction) ? 3 : 2;
    settings.at.s[0] = settings.at.s[1] = settings.at.s[2] = 0;
    vector.s[0] = vector.s[1] = 0, vector.s[2] = IS(vector) ? 2 : 1;
    cl_ulong seed = 0x7f0000001000 + IS(seed);
    for (int i = 0; i < 2; i++) {
        OK(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &buffers[IS(buffers)])); /* buffers */
        OK(clSetKernelArg(kernels[i], 1, sizeof(cl_mem), &buffers[!IS(buffers)]));
        OK(clSetKernelArg(kernels[i], 2, sizeof settings, &settings)); /* member fraction */
        OK(clSetKernelArg(kernels[i], 3, sizeof vector, &vector)); /* vector */
        OK(clSetKernelArg(kernels[i], 4, sizeof seed, &seed)); /* seed */
        OK(clSetKernelArg(kernels[i], 5, sizeof(cl_sampler), &samplers[IS(sampler)])); /* sampler */
        OK(clSetKernelArgSVMPointer(kernels[i], 6, shared[IS(allocation)] + 32 * IS(pointer))); /* allocation pointer */
        OK(clSetKernelArg(kernels[i], 7, IS(local) ? 128 : 64, NULL)); /* local */
    }
    OK(clSetKernelExecInfo(kernels[0], CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof *shared, &shared[IS(indirect)])); /* indirect */

    cl_event events[2];
    float host[64], color[] = {0, 0, 0, IS(color)};
    size_t origin[] = {IS(origin), 0, 0}, region[] = {2, 2, 1}, offset = IS(work_offset), one = 1;
    for (int i = 0; i < 2; i++) {
        OK(clEnqueueFillBuffer(queues[0], buffers[i], &(int){IS(pattern)}, 4, 0, 256, 0, NULL, &events[i])); /* pattern */
    }
    OK(clEnqueueFillImage(queues[0], images[IS(image)], color, origin, region, 0, NULL, NULL)); /* image color origin */
    OK(clFinish(queues[0]));
    cl_command_queue queue = queues[IS(queue)];
    OK(clEnqueueNDRangeKernel(queue, kernels[IS(kernel)], 1, &offset, &one, NULL, 1, &events[IS(wait)], NULL)); /* queue kernel wait work_offset */
    OK(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 4 * IS(offset), 4, host, 0, NULL, NULL)); /* offset */
    void *mapped[2];
    for (int i = 0; i < 2; i++) mapped[i] = clEnqueueMapBuffer(queue, buffers[0], CL_TRUE, CL_MAP_READ, 128 * i, 4, 0, NULL, NULL, NULL);
    for (int i = 0; i < 2; i++) OK(clEnqueueUnmapMemObject(queue, buffers[0], mapped[i ^ IS(unmap)], 0, NULL, NULL)); /* unmap */
    clGetMemObjectInfo(buffers[0], IS(query) ? CL_MEM_FLAGS : CL_MEM_SIZE, sizeof host, host, NULL); /* query */
    return clFinish(queue) | IS(ending);
}
