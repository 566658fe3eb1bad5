/* usage: scenes NAME. Each scene moves data in its own way, and checks what it gets. */
#include "../programs/hazard.h"

#define OK(call) MUST((call) == CL_SUCCESS)
#define NO_WAITS 0, NULL, NULL

enum { COUNT = 256, SIZE = COUNT * sizeof(float) };

static const char *source =
    "#ifndef GAIN\n"
    "#define GAIN 2\n"
    "#endif\n"
    "kernel void scale(global const float *in, global float *out) {\n"
    "    out[get_global_id(0)] = GAIN * in[get_global_id(0)];\n"
    "}\n";

static cl_command_queue queue;
static cl_kernel scale;
static cl_mem in, out;
static float numbers[COUNT], results[COUNT];

static void launch(cl_command_queue on, cl_kernel kernel, cl_mem from, cl_mem to, cl_event after, cl_event *event) {
    OK(clSetKernelArg(kernel, 0, sizeof from, &from));
    OK(clSetKernelArg(kernel, 1, sizeof to, &to));
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, (size_t[]){COUNT}, NULL, !!after, after ? &after : NULL, event));
}

static void expect(cl_mem buffer, float factor) {
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, SIZE, results, NO_WAITS)); /* reads */
    MUST(results[7] == 7 * factor);
}

static void plain(void) {
    launch(queue, scale, in, out, NULL, NULL);
    expect(out, 2);
}

/* Rectangles with gaps, a fill, a copy, a sub-buffer, and memory that nothing has written. */
static void transfers(void) {
    size_t zero[3] = {0}, corner[3] = {8, 1, 0}, region[3] = {16, 4, 1};
    OK(clEnqueueFillBuffer(queue, out, &numbers[3], sizeof(float), 0, SIZE, NO_WAITS));
    OK(clEnqueueWriteBufferRect(queue, out, CL_FALSE, corner, corner, region, 32, 0, 64, 0, numbers, NO_WAITS));
    cl_mem half = clCreateSubBuffer(in, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){SIZE / 2, SIZE / 2}, NULL);
    OK(clEnqueueCopyBuffer(queue, half, out, 0, SIZE / 2, SIZE / 2, NO_WAITS));
    OK(clEnqueueReadBufferRect(queue, out, CL_TRUE, corner, zero, region, 32, 0, 48, 0, results, NO_WAITS));
    MUST(results[0] == 18);
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, SIZE, results, NO_WAITS));
    OK(clEnqueueReadBuffer(queue, new_buffer(SIZE), CL_TRUE, 0, SIZE, results, NO_WAITS));
}

static void mappings(void) {
    static float own[COUNT];
    cl_mem hosted = clCreateBuffer(context(), CL_MEM_USE_HOST_PTR, SIZE, own, NULL);
    float *mapped = clEnqueueMapBuffer(queue, hosted, CL_TRUE, CL_MAP_WRITE, 0, SIZE, NO_WAITS, NULL);
    memcpy(mapped, numbers, SIZE);
    OK(clEnqueueUnmapMemObject(queue, hosted, mapped, NO_WAITS));
    launch(queue, scale, hosted, out, NULL, NULL);
    mapped = clEnqueueMapBuffer(queue, out, CL_FALSE, CL_MAP_READ, 0, SIZE, NO_WAITS, NULL);
    OK(clFinish(queue));
    MUST(mapped[7] == 14);
    OK(clEnqueueUnmapMemObject(queue, out, mapped, NO_WAITS));
}

static void images(void) {
    size_t zero[3] = {0}, all[3] = {4, 8, 1}, part[3] = {2, 2, 1}, pitch;
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 8, .image_row_pitch = 128};
    cl_mem image = clCreateImage(context(), CL_MEM_COPY_HOST_PTR, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, numbers, NULL);
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, (size_t[]){2, 4, 0}, part, 64, 0, numbers, NO_WAITS));
    char *mapped = clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, zero, part, &pitch, NULL, NO_WAITS, NULL);
    *(float *)(mapped + pitch) = -1;
    OK(clEnqueueUnmapMemObject(queue, image, mapped, NO_WAITS));
    OK(clEnqueueReadImage(queue, image, CL_TRUE, zero, all, 128, 0, results, NO_WAITS));
    MUST(results[32] == -1 && results[64] == 64);
}

/* A list whose nodes point to each other. */
static void shared(void) {
    struct node { struct node *next; long value; } *nodes = clSVMAlloc(context(), CL_MEM_READ_WRITE, 2 * sizeof *nodes, 0), copy[2];
    cl_kernel walk = new_kernel("typedef struct node { global struct node *next; long value; } node;\n"
                                "kernel void walk(global node *first) { first->next->value += first->value; }", "walk");
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, nodes, sizeof copy, NO_WAITS));
    nodes[0] = (struct node){&nodes[1], 40}, nodes[1] = (struct node){NULL, 2};
    OK(clEnqueueSVMUnmap(queue, nodes, NO_WAITS));
    OK(clSetKernelArgSVMPointer(walk, 0, nodes));
    OK(clEnqueueTask(queue, walk, NO_WAITS));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, copy, nodes, sizeof copy, NO_WAITS));
    MUST(copy[1].value == 42);
    clSVMFree(context(), nodes);
}

static cl_event gate;

static void *open_gate(void *unused) {
    usleep(50000);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return unused;
}

/* One thread blocks on a read that waits, through a second queue, for a user event that another thread sets. */
static void threads(void) {
    pthread_t opener;
    cl_event scaled;
    cl_command_queue second = new_queue(0);
    gate = clCreateUserEvent(context(), NULL);
    launch(second, scale, in, out, gate, &scaled);
    OK(clFlush(second));
    MUST(pthread_create(&opener, NULL, open_gate, NULL) == 0);
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, SIZE, results, 1, &scaled, NULL));
    MUST(results[7] == 14 && pthread_join(opener, NULL) == 0);
}

/* A write takes its data from a read that has not ended yet. */
static void chained(void) {
    static float staging[COUNT];
    launch(queue, scale, in, out, NULL, NULL);
    OK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, SIZE, staging, NO_WAITS));
    OK(clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, SIZE, staging, NO_WAITS));
    launch(queue, scale, in, out, NULL, NULL);
    expect(out, 4);
}

static void overwrite(cl_event event, cl_int status, void *is_done) {
    (void)event, (void)status;
    memset(results, 0xff, SIZE);
    __atomic_store_n((int *)is_done, 1, __ATOMIC_SEQ_CST);
}

/* The program changes what it has read as soon as a callback or a poll says that it may. */
static void learning(void) {
    cl_event read;
    int is_done = 0, status = CL_QUEUED;
    launch(queue, scale, in, out, NULL, NULL);
    OK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, SIZE, results, 0, NULL, &read));
    OK(clSetEventCallback(read, CL_COMPLETE, overwrite, &is_done));
    OK(clReleaseEvent(read));
    OK(clFlush(queue));
    while (!__atomic_load_n(&is_done, __ATOMIC_SEQ_CST)) usleep(1000);
    OK(clEnqueueReadBuffer(queue, in, CL_FALSE, 0, SIZE, results, 0, NULL, &read));
    OK(clFlush(queue));
    while (status != CL_COMPLETE) OK(clGetEventInfo(read, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    memset(results, 0, SIZE);
}

static cl_kernel through_binary(const char *path, int saves) {
    static unsigned char binary[4 << 20];
    size_t size;
    FILE *file = fopen(path, saves ? "w+" : "r");
    if (saves) {
        cl_program built;
        OK(clGetKernelInfo(scale, CL_KERNEL_PROGRAM, sizeof built, &built, NULL));
        OK(clGetProgramInfo(built, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        OK(clGetProgramInfo(built, CL_PROGRAM_BINARIES, sizeof(char *), (unsigned char *[]){binary}, NULL));
        MUST(fwrite(binary, size, 1, file) == 1);
    } else {
        size = fread(binary, 1, sizeof binary, file);
    }
    fclose(file);
    cl_device_id id = device();
    cl_program program = clCreateProgramWithBinary(context(), 1, &id, &size, (const unsigned char *[]){binary}, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    return clCreateKernel(program, "scale", NULL);
}

static void saved_binary(void) {
    scale = through_binary("scale.bin", 1);
    plain();
}

static void cached_binary(void) {
    scale = through_binary("scale.bin", 0);
    plain();
}

/* Each launch doubles or halves the result of the one before. */
static void long_chain(void) {
    cl_kernel halve = new_kernel("kernel void halve(global float *in, global float *out) {\n"
                                 "    out[get_global_id(0)] = in[get_global_id(0)] / 2 + 1;\n"
                                 "}", "halve");
    for (int round = 0; round < 60; round++) {
        launch(queue, scale, in, out, NULL, NULL);
        launch(queue, halve, out, in, NULL, NULL);
    }
    OK(clEnqueueReadBuffer(queue, in, CL_TRUE, 0, SIZE, results, NO_WAITS));
}

/* The same megabyte, many times. */
static void repeated(void) {
    static unsigned data[1 << 18];
    for (size_t i = 0; i < 1 << 18; i++) data[i] = rand();
    cl_mem large = new_buffer(sizeof data);
    for (int round = 0; round < 20; round++) OK(clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, sizeof data, data, NO_WAITS));
    OK(clEnqueueReadBuffer(queue, large, CL_TRUE, 0, sizeof data, data, NO_WAITS));
}

/* Work that has nothing to do with the scene after it. */
static void unrelated(void) {
    cl_mem secret = clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR, SIZE, (char[SIZE]){"TOP SECRET"}, NULL);
    cl_kernel kernel = new_kernel("kernel void private_work(global char *a, global char *b) { b[get_global_id(0)] = a[0]; }", "private_work");
    launch(queue, kernel, secret, new_buffer(SIZE), NULL, NULL);
    OK(clFinish(queue));
}

static void overrun(void) {
    cl_kernel spill = new_kernel("kernel void spill(global const float *in, global float *out) {\n"
                                 "    int at = (int)in[get_global_id(0)];\n"
                                 "    out[at + 1] = 1;\n"
                                 "}", "spill");
    launch(queue, spill, in, out, NULL, NULL);
    OK(clFinish(queue));
}

static void crash(void) {
    cl_kernel wild = new_kernel("kernel void wild(global const float *in, global float *out) { out[(long)in[1] << 44] = 1; }", "wild");
    launch(queue, wild, in, out, NULL, NULL);
    clFinish(queue);
}

static void race(void) {
    cl_command_queue second = new_queue(0);
    launch(queue, scale, in, out, NULL, NULL);
    OK(clEnqueueReadBuffer(second, out, CL_TRUE, 0, SIZE, results, NO_WAITS));
    OK(clFinish(queue));
}

static void bad_size(void) {
    OK(clSetKernelArg(scale, 0, sizeof in, &in));
    OK(clSetKernelArg(scale, 1, sizeof out, &out));
    clEnqueueNDRangeKernel(queue, scale, 1, NULL, (size_t[]){COUNT}, (size_t[]){100}, NO_WAITS);
}

static void hostile_name(void) {
    cl_program program;
    OK(clGetKernelInfo(scale, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    clCreateKernel(program, "*/ #error \"); puts(\"INJECTED\"); /* \\\n?\?/", NULL);
}

static void nothing(void *unused) { (void)unused; }
static void native(void) { OK(clEnqueueNativeKernel(queue, nothing, NULL, 0, 0, NULL, NULL, NO_WAITS)); }
static void fine_grained(void) { MUST(clSVMAlloc(context(), CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 64, 0)); }
static void doubles(void) { new_kernel("kernel void wide(global double *a) { a[0] *= a[1]; }", "wide"); }

#define SCENE(name) if (!strcmp(argv[index], #name)) name()

int main(int argc, char **argv) {
    for (int i = 0; i < COUNT; i++) numbers[i] = i;
    queue = new_queue(0);
    scale = new_kernel(source, "scale");
    in = clCreateBuffer(context(), CL_MEM_COPY_HOST_PTR, SIZE, numbers, NULL);
    out = new_buffer(SIZE);
    for (int index = 1; index < argc; index++) {
        SCENE(plain); SCENE(transfers); SCENE(mappings); SCENE(images); SCENE(shared); SCENE(threads); SCENE(chained);
        SCENE(learning); SCENE(saved_binary); SCENE(cached_binary); SCENE(long_chain); SCENE(repeated); SCENE(unrelated);
        SCENE(overrun); SCENE(crash); SCENE(race); SCENE(bad_size); SCENE(hostile_name);
        SCENE(native); SCENE(fine_grained); SCENE(doubles);
    }
    return clFinish(queue);
}
