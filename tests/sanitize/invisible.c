/* Prints all that a program can see of its buffers, which guards must not change. */
#include "scenario.h"

#include <stdint.h>
#include <unistd.h>

static const char *source = "kernel void number(global int *cells) { cells[get_global_id(0)] += get_global_id(0); }";
static int host[1024];

static cl_ulong ask(cl_mem object, cl_mem_info query)
{
    cl_ulong answer[4] = {0};
    size_t size = 0;
    cl_int status = clGetMemObjectInfo(object, query, sizeof answer, answer, &size);
    printf(" (%d, %zu)", status, size);
    return answer[0];
}

static void describe(const char *what, cl_mem object, cl_int status, cl_mem parent)
{
    const cl_mem_info numbers[] = {CL_MEM_TYPE,      CL_MEM_FLAGS,           CL_MEM_SIZE,      CL_MEM_OFFSET,
                                   CL_MEM_MAP_COUNT, CL_MEM_REFERENCE_COUNT, CL_MEM_PROPERTIES};
    printf("%s: %d", what, status);
    for (size_t i = 0; object && i < sizeof numbers / sizeof *numbers; i++) printf(" %lu", ask(object, numbers[i]));
    if (object) {
        cl_ulong pointer = ask(object, CL_MEM_HOST_PTR);
        printf(" host %d %d", pointer == 0, pointer == (uintptr_t)host);
        printf(" parent %d", ask(object, CL_MEM_ASSOCIATED_MEMOBJECT) == (uintptr_t)parent);
        printf(" short %d", clGetMemObjectInfo(object, CL_MEM_OFFSET, 1, &pointer, NULL));
    }
    printf("\n");
}

static cl_mem part_of(cl_mem parent, cl_mem_flags flags, size_t origin, size_t size)
{
    cl_int status;
    cl_mem part = clCreateSubBuffer(parent, flags, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){origin, size}, &status);
    describe("  part", part, status, parent);
    return part;
}

static void queries(void)
{
    const cl_mem_flags all[] = {
        0, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY, CL_MEM_HOST_NO_ACCESS,
        CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR,
        CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY, 1ul << 40,
    };
    cl_int status;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        void *pointer = all[i] & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR) ? host : NULL;
        cl_mem buffer = clCreateBuffer(ctx, all[i], sizeof host, pointer, &status);
        describe("buffer", buffer, status, NULL);
        if (!buffer) continue;
        part_of(buffer, 0, 1024, 1024);
        part_of(buffer, CL_MEM_READ_WRITE, 0, sizeof host);
        part_of(buffer, CL_MEM_READ_ONLY | CL_MEM_HOST_WRITE_ONLY, 2048, 4);
        part_of(buffer, 0, 1024, sizeof host);
        part_of(buffer, 0, 0, 0);
        part_of(buffer, 0, 1, 4);
        describe("  with parts", buffer, 0, NULL);
        clEnqueueFillBuffer(queue, buffer, &(int){0}, sizeof(int), 0, sizeof host, 0, NULL, NULL);
        printf("  read %d", clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, host, 0, NULL, NULL));
        printf(" %d\n", clEnqueueReadBuffer(queue, buffer, CL_TRUE, sizeof host - 2, 4, host, 0, NULL, NULL));
    }
    cl_mem buffer = clCreateBuffer(ctx, 0, 0, NULL, &status);
    describe("empty", buffer, status, NULL);
    buffer = clCreateBuffer(ctx, 0, SIZE_MAX - 100, NULL, &status);
    describe("huge", buffer, status, NULL);
    buffer = clCreateBuffer(ctx, CL_MEM_COPY_HOST_PTR, 4, NULL, &status);
    describe("no pointer", buffer, status, NULL);
    buffer = clCreateBufferWithProperties(ctx, (cl_mem_properties[]){0}, 0, 64, NULL, &status);
    describe("properties", buffer, status, NULL);
}

static void print_contents(cl_mem buffer)
{
    int back[1024];
    unsigned hash = 0;
    MUST(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof back, back, 0, NULL, NULL));
    for (int i = 0; i < 1024; i++) hash = hash * 31 + back[i];
    printf("%u\n", hash);
}

static void contents(void)
{
    for (int i = 0; i < 1024; i++) host[i] = 3 * i;
    cl_mem buffer = buffer_with(CL_MEM_COPY_HOST_PTR, sizeof host, host), other = zeroed_buffer(0, sizeof host);
    cl_mem part = part_of(buffer, 0, 2048, 1024);
    cl_kernel kernel = build_kernel(ctx, source, "number");
    print_contents(buffer);
    ARG(kernel, 0, part);
    LAUNCH(queue, kernel, 256);
    print_contents(buffer);
    MUST(clEnqueueFillBuffer(queue, buffer, &(int){5}, sizeof(int), 64, 128, 0, NULL, NULL));
    print_contents(buffer);
    MUST(clEnqueueCopyBuffer(queue, buffer, other, 16, 32, 1000, 0, NULL, NULL));
    print_contents(other);
    printf("overlap %d\n", clEnqueueCopyBuffer(queue, buffer, buffer, 0, 16, 64, 0, NULL, NULL));
    MUST(clEnqueueCopyBuffer(queue, buffer, buffer, 0, 64, 64, 0, NULL, NULL));
    print_contents(buffer);
    int *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 400, 40, 0, NULL, NULL, NULL);
    printf("%d %lu\n", mapped[1]++, ask(buffer, CL_MEM_MAP_COUNT));
    MUST(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    print_contents(buffer);
}

static void rectangles(void)
{
    for (int i = 0; i < 1024; i++) host[i] = 3 * i;
    cl_mem buffer = buffer_with(CL_MEM_COPY_HOST_PTR, sizeof host, host), other = zeroed_buffer(0, sizeof host);
    size_t from[3] = {8, 1, 0}, to[3] = {16, 2, 0}, region[3] = {32, 4, 1};
    MUST(clEnqueueCopyBufferRect(queue, buffer, other, from, to, region, 64, 0, 128, 0, 0, NULL, NULL));
    print_contents(other);
    MUST(clEnqueueWriteBufferRect(queue, other, CL_TRUE, from, to, region, 256, 0, 64, 0, host, 0, NULL, NULL));
    print_contents(other);
    MUST(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, from, to, region, 256, 0, 64, 0, host, 0, NULL, NULL));
    printf("%d\n", host[37]);
}

static void images(void)
{
    for (int i = 0; i < 1024; i++) host[i] = 3 * i;
    cl_mem buffer = buffer_with(CL_MEM_COPY_HOST_PTR, sizeof host, host), other = zeroed_buffer(0, sizeof host);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 1024, .buffer = buffer};
    cl_int status;
    cl_mem image = clCreateImage(ctx, 0, &format, &shape, NULL, &status);
    describe("image", image, status, buffer);
    cl_kernel kernel = build_kernel(ctx,
        "kernel void fetch(read_only image1d_buffer_t image, global int *out) {\n"
        "    out[get_global_id(0)] = read_imageui(image, (int)get_global_id(0)).x;\n"
        "}\n", "fetch");
    ARG(kernel, 0, image);
    ARG(kernel, 1, other);
    LAUNCH(queue, kernel, 1024);
    print_contents(other);
    shape.image_width = 1025;
    image = clCreateImage(ctx, 0, &format, &shape, NULL, &status);
    describe("too wide", image, status, buffer);
}

static void CL_CALLBACK say_object(cl_mem object, void *name)
{
    (void)object;
    printf("destroyed %s\n", (char *)name);
}

static void CL_CALLBACK say_context(cl_context context, void *name)
{
    (void)context;
    printf("destroyed %s\n", (char *)name);
}

/* A driver's threads drop their references some time after a wait has returned. */
static void print_counts(cl_mem buffer)
{
    cl_uint of_context;
    MUST(clFinish(queue));
    usleep(200000);
    MUST(clGetContextInfo(ctx, CL_CONTEXT_REFERENCE_COUNT, sizeof of_context, &of_context, NULL));
    printf("%u %lu\n", of_context, ask(buffer, CL_MEM_REFERENCE_COUNT));
}

static void lifetimes(void)
{
    cl_mem buffer = zeroed_buffer(0, sizeof host), part = part_of(buffer, 0, 0, 1024);
    cl_kernel kernel = build_kernel(ctx, source, "number");
    MUST(clSetMemObjectDestructorCallback(buffer, say_object, "buffer"));
    MUST(clSetMemObjectDestructorCallback(part, say_object, "part"));
    MUST(clSetContextDestructorCallback(ctx, say_context, "context"));
    print_counts(buffer);
    ARG(kernel, 0, buffer);
    LAUNCH(queue, kernel, 1024);
    print_counts(buffer);
    LAUNCH(queue, kernel, 1024);
    MUST(clFinish(queue));
    usleep(200000);
    printf("kernel %d\n", clReleaseKernel(kernel));
    printf("buffer %d\n", clReleaseMemObject(buffer));
    printf("part %d\n", clReleaseMemObject(part));
    printf("queue %d\n", clReleaseCommandQueue(queue));
    printf("context %d\n", clReleaseContext(ctx));
}

static void CL_CALLBACK free_all(cl_command_queue own, cl_uint count, void *pointers[], void *expected)
{
    (void)own;
    printf("freeing %u %d\n", count, pointers[0] == expected);
    clSVMFree(ctx, pointers[0]);
}

static void shared_memory(void)
{
    printf("%d\n", clSVMAlloc(ctx, CL_MEM_READ_WRITE, 0, 0) == NULL);
    printf("%d\n", clSVMAlloc(ctx, CL_MEM_READ_WRITE, SIZE_MAX - 100, 0) == NULL);
    printf("%d\n", clSVMAlloc(ctx, CL_MEM_READ_WRITE, 64, 3) == NULL);
    int *cells = clSVMAlloc(ctx, CL_MEM_READ_WRITE, sizeof host, 128);
    printf("aligned %d\n", (uintptr_t)cells % 128 == 0);
    MUST(clEnqueueSVMMemcpy(queue, CL_FALSE, cells, host, sizeof host, 0, NULL, NULL));
    cl_kernel kernel = build_kernel(ctx, source, "number");
    MUST(clSetKernelArgSVMPointer(kernel, 0, cells));
    LAUNCH(queue, kernel, 1024);
    MUST(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, cells, sizeof host, 0, NULL, NULL));
    printf("%d\n", cells[1023]);
    MUST(clEnqueueSVMUnmap(queue, cells, 0, NULL, NULL));
    MUST(clEnqueueSVMFree(queue, 1, (void *[]){cells}, free_all, cells, 0, NULL, NULL));
    MUST(clFinish(queue));
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        {"queries", queries},
        {"contents", contents},
        {"rectangles", rectangles},
        {"images", images},
        {"lifetimes", lifetimes},
        {"shared_memory", shared_memory},
        {0},
    };
    return run_scenario(scenarios, argc, argv);
}
