/* One context and one set of kernels for all the variants. WRONG is 1, or 0 in the correct twin. */
#include "../hazard.h"
#include <pthread.h>
#include <string.h>

#ifdef FIXED
enum { WRONG = 0 };
#else
enum { WRONG = 1 };
#endif
enum { N = 256, BYTES = N * sizeof(int), SIDE = 16 };

#define NO_EVENTS 0, NULL, NULL
/* A wait list with this event, but only in the correct twin. */
#define AFTER(event) !WRONG, WRONG ? NULL : &(event), NULL
#define SIZES(...) ((size_t[3]){__VA_ARGS__})

static const char *source =
    "typedef struct { float4 at; float mass; } Body;\n"
    "#define I get_global_id(0)\n"
    "kernel void fill(global int *out) { out[I] = 7; }\n"
    "kernel void copy(global const int *in, global int *out) { out[I] = in[I]; }\n"
    "kernel void bump(global int *cells) { cells[I] += 1; }\n"
    "kernel void count(global int *bins) { atomic_inc(&bins[I % 4]); }\n"
    "kernel void lane(global int *out, int which) { out[2 * I + which] = 7; }\n"
    "kernel void first(global int *out, int count) { for (int i = I; i < count; i += get_global_size(0)) out[i] = 7; }\n"
    "kernel void shift(global const int *in, global int *out, int by) { out[I] = in[(int)I + by]; }\n"
    "kernel void maybe(global const int *in, global int *out, int use) { out[I] = use ? in[I] : 0; }\n"
    "kernel void points(global float3 *out) { out[I] = 1.0f; }\n"
    "kernel void weigh(global Body *bodies) { bodies[I].at = 0.0f; bodies[I].mass = 1; }\n"
    "kernel void paint(write_only image2d_t out) { write_imagei(out, (int2)(I, get_global_id(1)), 7); }\n"
    "constant sampler_t at_edge = CLK_ADDRESS_CLAMP_TO_EDGE;\n"
    "kernel void clamped(read_only image2d_t in, global int *out) { out[I] = read_imagei(in, at_edge, (int2)(I, 0)).x; }\n"
    "kernel void sample(read_only image2d_t in, global int *out) { out[I] = read_imagei(in, (int2)(I, 0)).x; }\n";

static cl_context ctx;
static cl_program program;
static cl_command_queue a, b, any_order;
static int host[4 * N];

static inline void set_up(void)
{
    cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    ctx = new_context();
    a = new_queue(ctx), b = new_queue(ctx);
    any_order = clCreateCommandQueueWithProperties(ctx, first_device(), properties, NULL);
    program = new_program(ctx, source);
    must(clBuildProgram(program, 0, NULL, NULL, NULL, NULL), "clBuildProgram");
}

static inline void finish(void)
{
    clFinish(a), clFinish(b), clFinish(any_order);
}

static inline cl_mem zeros(void)
{
    static int none[N];
    return buffer_with(ctx, CL_MEM_COPY_HOST_PTR, BYTES, none);
}

static inline cl_mem part_of(cl_mem whole, size_t origin, size_t size)
{
    return clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){origin, size}, NULL);
}

static inline cl_mem new_image(cl_mem_flags flags, void *pixels)
{
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE, .image_height = SIDE};
    return clCreateImage(ctx, flags, &(cl_image_format){CL_RGBA, CL_SIGNED_INT8}, &shape, pixels, NULL);
}

/* A new kernel with up to two buffers, and then a number unless that is NO_NUMBER. */
enum { NO_NUMBER = 1 << 30 };
static inline cl_kernel kernel_with(const char *name, cl_mem first, cl_mem second, int number)
{
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    if (first) ARG(kernel, 0, first);
    if (second) ARG(kernel, 1, second);
    if (number != NO_NUMBER) ARG(kernel, second ? 2 : 1, number);
    return kernel;
}
#define KERNEL(name, first, second) kernel_with(name, first, second, NO_NUMBER)
#define RUN(queue, kernel, items, ...) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, SIZES(items), NULL, __VA_ARGS__)

static inline void in_thread(void *(*work)(void *), void *data)
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, data);
    pthread_join(thread, NULL);
}
