/* Mistakes that PoCL survives. The comment on a call gives what its explanation must hold. */
#include "hazard.h"

static const char *source =
    "typedef struct { char tag; float4 at; } body;\n"
    "kernel void many(global float *data, float gain, body one, local int *tile, constant int *table) {}\n"
    "kernel void paint(write_only image2d_t canvas, sampler_t how) {}\n"
    "kernel void plain(global float *data) {}\n"
    "void helper(void) {}\n";
static cl_command_queue queue;
static char host[4096];
static size_t zeros[3];

static cl_program program_of(const char *text) { return clCreateProgramWithSource(context(), 1, &text, NULL, NULL); }
static void on_built(cl_program program, void *data) { (void)program, (void)data; }

static cl_mem new_image(cl_mem_flags flags, cl_channel_type type, size_t side, size_t pitch) {
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = side, .image_height = 8, .image_row_pitch = pitch};
    return clCreateImage(context(), flags, &(cl_image_format){CL_RGBA, type}, &shape, pitch ? host : NULL, NULL);
}

static void builds(void) {
    clBuildProgram(program_of("kernel void k(global int *x) {\n\t*x = TILE_SIZE;\n}"), 0, NULL, "", NULL, NULL); /* -D TILE_SIZE=value | line 2 */
    clBuildProgram(program_of("kernel void k(global uint32_t *x) {}"), 0, NULL, "", NULL, NULL); /* write uint */
    clBuildProgram(program_of("#include \"outer.h\"\n"), 0, NULL, "-I include", NULL, NULL); /* include/inner.h:2 | int broken = ; */
    clBuildProgram(program_of("kernel void k() { later(); }"), 0, NULL, "", on_built, NULL); /* kernel void k() { later(); } */
    clBuildProgram(program_of(source), 0, NULL, "-cl-mad-enabel", NULL, NULL); /* did you mean -cl-mad-enable */
    cl_program fresh = program_of(source), header = program_of("\nint missing_semicolon\n");
    clCompileProgram(program_of("#include \"mine.h\"\nint x;"), 0, NULL, "", 1, &header, (const char *[]){"mine.h"}, NULL, NULL); /* mine.h:2 | int missing_semicolon */
    clLinkProgram(context(), 0, NULL, "", 1, &fresh, NULL, NULL, NULL); /* input_programs[0] | has not been compiled */
    clCreateKernel(fresh, "many", NULL); /* has not been built */
    clBuildProgram(fresh, 0, NULL, "", NULL, NULL);
    clCreateKernel(fresh, "helper", NULL); /* no kernel "helper" | mark the function with `kernel` */
    clCreateProgramWithBuiltInKernels(context(), 1, &(cl_device_id){device()}, "pocl.add.i8;pocl.add.i9", NULL); /* name 1 | did you mean "pocl.add.i8" */
    clCreateProgramWithIL(context(), "not spir-v", 10, NULL); /* CL_ */
}

static void arguments(cl_context other) {
    cl_kernel many = new_kernel(source, "many"), paint = new_kernel(source, "paint"), plain = new_kernel(source, "plain");
    cl_mem small = new_buffer(64), large = new_buffer(16 << 20), fixed = new_image(CL_MEM_READ_ONLY, CL_FLOAT, 8, 0);
    cl_mem foreign = clCreateBuffer(other, 0, 64, NULL, NULL);
    size_t global[] = {64, 60}, local[] = {8, 8};
    clSetKernelArg(many, 0, sizeof small, &small);
    clSetKernelArg(many, 1, sizeof small, &small); /* argument 1 (float gain) takes 4 bytes | the value passed is buffer# */
    clSetKernelArg(many, 2, 20, host); /* accepted | argument 2 (body one) takes 32 bytes, and arg_size is 20 */
    clSetKernelArg(many, 3, 16, host); /* (__local int* tile) is local memory, so arg_value must be NULL */
    clEnqueueNDRangeKernel(queue, many, 1, NULL, global, NULL, 0, NULL, NULL); /* argument 1 (float gain), argument 3 | argument 4 (__constant int* table) are not set | follows from clSetKernelArg */
    clSetKernelArg(many, 1, 4, host), clSetKernelArg(many, 2, 32, host), clSetKernelArg(many, 3, 16, NULL), clSetKernelArg(many, 4, sizeof large, &large);
    clEnqueueNDRangeKernel(queue, many, 1, NULL, global, NULL, 0, NULL, NULL); /* 16777216 bytes | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE */
    clSetKernelArg(paint, 0, sizeof fixed, &fixed); /* is written by the kernel | CL_MEM_READ_ONLY */
    clSetKernelArg(plain, 0, sizeof foreign, &foreign); /* accepted | of context#2, and the kernel belongs to context#1 */
    clSetKernelArg(plain, 0, sizeof small, &small);
    clEnqueueNDRangeKernel(queue, plain, 2, NULL, global, local, 0, NULL, NULL); /* global_work_size[1] 60 is not a multiple of local_work_size[1] 8 | up to 64 */
    clEnqueueNDRangeKernel(queue, plain, 4, NULL, global, NULL, 0, NULL, NULL); /* work_dim is 4 */
    clEnqueueNDRangeKernel(queue, plain, 0, NULL, global, NULL, 0, NULL, NULL); /* work_dim is 0 */
}

static void memory(void) {
    cl_mem buffer = new_buffer(1024), floats = new_image(0, CL_FLOAT, 8, 0), bytes = new_image(0, CL_UNORM_INT8, 8, 0);
    cl_mem part = clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){256, 512}, NULL);
    size_t whole[] = {8, 8, 1}, rows[] = {100, 11, 1};
    clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4, 8}, NULL); /* origin 4 is not a multiple of 128 | 1024 bits */
    clCreateSubBuffer(buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){512, 1000}, NULL); /* origin 512 + size 1000 is past the 1024 bytes */
    clCreateSubBuffer(part, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 8}, NULL); /* is itself a sub-buffer */
    clEnqueueCopyBuffer(queue, part, buffer, 0, 300, 200, 0, NULL, NULL); /* from offset 256 to offset 300, so 156 of them overlap */
    clEnqueueReadBufferRect(queue, buffer, CL_TRUE, zeros, zeros, rows, 0, 0, 0, 0, host, 0, NULL, NULL); /* end at byte 1100, past the 1024 bytes */
    clEnqueueReadBufferRect(queue, buffer, CL_TRUE, zeros, zeros, rows, 50, 0, 0, 0, host, 0, NULL, NULL); /* buffer_row_pitch 50 is less than region[0], 100 */
    clEnqueueUnmapMemObject(queue, buffer, host, 0, NULL, NULL); /* is not a current mapping of buffer# */
    clEnqueueReadImage(queue, buffer, CL_TRUE, zeros, whole, 0, 0, host, 0, NULL, NULL); /* must be of the kind image */
    clEnqueueReadImage(queue, floats, CL_TRUE, zeros, rows, 0, 0, host, 0, NULL, NULL); /* region[0] 100 is past image# | [8, 8, 1] */
    clEnqueueCopyImage(queue, floats, bytes, zeros, zeros, whole, 0, NULL, NULL); /* CL_RGBA with CL_FLOAT | CL_RGBA with CL_UNORM_INT8 */
    clEnqueueCopyImageToBuffer(queue, floats, buffer, zeros, whole, 16, 0, NULL, NULL); /* dst_offset 16 + the region's 1024 bytes */
    new_image(0, CL_FLOAT, 1 << 20, 0); /* image_width is 1048576 | CL_DEVICE_IMAGE2D_MAX_WIDTH */
    new_image(CL_MEM_COPY_HOST_PTR, CL_FLOAT, 8, 8); /* image_row_pitch is 8, and a row of 8 pixels takes 128 bytes */
    char *shared = clSVMAlloc(context(), CL_MEM_READ_WRITE, 256, 0);
    clSVMAlloc(context(), CL_MEM_READ_WRITE, 64, 24); /* returned NULL | alignment is 24 */
    clSVMAlloc(context(), CL_MEM_READ_WRITE | CL_MEM_SVM_ATOMICS, 64, 0); /* without CL_MEM_SVM_FINE_GRAIN_BUFFER */
    clEnqueueSVMMemcpy(queue, CL_TRUE, shared + 8, shared, 64, 0, NULL, NULL); /* 8 bytes apart, and size is 64 */
}

static void events(void) {
    cl_event gate = clCreateUserEvent(context(), NULL), gated;
    cl_command_queue timed = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_ulong time;
    clEnqueueMarkerWithWaitList(timed, 1, &gate, &gated); /* succeeded, but | a user event that was given the status -7 */
    clGetEventProfilingInfo(gated, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL); /* nothing has waited for event# */
    clSetUserEventStatus(gate, CL_RUNNING); /* must be CL_COMPLETE or negative */
    clSetUserEventStatus(gate, -7);
    clSetUserEventStatus(gate, CL_COMPLETE); /* can be set only once */
    clWaitForEvents(1, &gate); /* a user event that was given the status -7 */
    clFinish(timed);
    cl_mem kept = new_buffer(1024);
    clCreateSubBuffer(kept, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 8}, NULL);
    clReleaseMemObject(kept);
    clFinish(queue);
    clReleaseMemObject(kept); /* accepted | is released again | was made by clCreateBuffer | last reference was released */
}

int main(void) {
    cl_device_id id = device();
    queue = new_queue(0);
    builds();
    arguments(clCreateContext(NULL, 1, &id, NULL, NULL, NULL));
    memory();
    events();
    _exit(0);
}
