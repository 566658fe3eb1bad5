/* Kernels that write where they must not, or make a NaN. Their indices come from data, so only a run can show that. */
#include "scenario.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

static const char *source =
    "kernel void put(global const int *slot, global int *table) { table[*slot] = 7; }\n"
    "kernel void put_byte(global const int *slot, global uchar *bytes) { bytes[*slot] = 7; }\n"
    "kernel void touch(global const int *slot, global int *cells) { cells[*slot & 1] += 1; }\n"
    "kernel void copy(global const int *slot, global int *to, global const int *from) { to[*slot] = from[*slot]; }\n"
    "kernel void advance(global int *table, int at) { table[table[0] + at] = 0; }\n"
    "kernel void cheat(global const int *slot, global const int *weights) {\n"
    "    if (*slot > 0) ((global int *)(size_t)weights)[*slot] += 1;\n"
    "}\n"
    "typedef float real;\n"
    "kernel void ratio(global const real *in, global real *out, global int *flags, float by) {\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = in[i] / by;\n"
    "    flags[i] = -1;\n"
    "}\n"
    "kernel void spread(global float4 *values) { values[get_global_id(0)] += values[1].y; }\n";

static cl_mem slot_of(int slot)
{
    return buffer_with(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof slot, &slot);
}

/* A kernel whose first two arguments are a slot and a table. */
static cl_kernel kernel_for(const char *name, int slot, cl_mem table)
{
    cl_kernel kernel = build_kernel(ctx, source, name);
    cl_mem on_slot = slot_of(slot);
    ARG(kernel, 0, on_slot);
    if (table) ARG(kernel, 1, table);
    return kernel;
}

static void past_end(void)
{
    cl_kernel kernel = kernel_for("put", fixed ? 99 : 103, zeroed_buffer(CL_MEM_WRITE_ONLY, 400));
    LAUNCH(queue, kernel, 1); /* [past_end] */
    MUST(clFinish(queue));
}

static void before_start(void)
{
    cl_kernel kernel = kernel_for("put", fixed ? 0 : -2, zeroed_buffer(0, 400));
    LAUNCH(queue, kernel, 1); /* [before_start] */
    MUST(clFinish(queue));
}

static void one_byte(void)
{
    cl_kernel kernel = kernel_for("put_byte", fixed ? 12 : 13, zeroed_buffer(CL_MEM_ALLOC_HOST_PTR, 13));
    LAUNCH(queue, kernel, 1); /* [one_byte] */
    MUST(clFinish(queue));
}

static void guard_to_guard(void)
{
    cl_kernel kernel = kernel_for("copy", fixed ? 99 : 100, zeroed_buffer(0, 400));
    cl_mem from = zeroed_buffer(0, 400);
    ARG(kernel, 2, from);
    LAUNCH(queue, kernel, 1); /* [guard_to_guard] */
    MUST(clFinish(queue));
}

static void sub_buffer(void)
{
    cl_int err;
    cl_mem whole = zeroed_buffer(0, 2048);
    cl_mem half = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){1024, 1024}, &err);
    MUST(err);
    MUST(clReleaseMemObject(whole));
    cl_kernel kernel = kernel_for("put", fixed ? 255 : 256, half);
    LAUNCH(queue, kernel, 1); /* [sub_buffer] */
    MUST(clFinish(queue));
}

static void svm(void)
{
    int *table = clSVMAlloc(ctx, CL_MEM_READ_WRITE, 400, 0);
    cl_kernel kernel = kernel_for("put", fixed ? 89 : 90, NULL);
    MUST(clEnqueueSVMMemFill(queue, table, &(int){0}, sizeof(int), 400, 0, NULL, NULL));
    MUST(clSetKernelArgSVMPointer(kernel, 1, table + 10));
    cl_event done;
    MUST(clEnqueueTask(queue, kernel, 0, NULL, &done)); /* [svm] */
    MUST(clWaitForEvents(1, &done));
    clSVMFree(ctx, table);
}

static void svm_copy(void)
{
    int *table = clSVMAlloc(ctx, CL_MEM_READ_WRITE, 400, 0), host[101] = {0};
    cl_kernel kernel = kernel_for("put", 0, NULL);
    MUST(clSetKernelArgSVMPointer(kernel, 1, table));
    LAUNCH(queue, kernel, 1);
    MUST(clEnqueueSVMMemcpy(queue, CL_TRUE, table, host, fixed ? 400 : 404, 0, NULL, NULL)); /* [svm_copy] */
    LAUNCH(queue, kernel, 1);
    MUST(clEnqueueSVMFree(queue, 1, (void *[]){table}, NULL, NULL, 0, NULL, NULL));
    MUST(clFinish(queue));
}

/* Everything is released while the launch is still queued. */
static void released(void)
{
    cl_mem table = zeroed_buffer(0, 4 << 20);
    cl_kernel kernel = kernel_for("put", (1 << 20) - fixed, table);
    cl_event done;
    MUST(clEnqueueTask(queue, kernel, 0, NULL, &done)); /* [released] */
    MUST(clReleaseMemObject(table));
    MUST(clReleaseKernel(kernel));
    MUST(clReleaseCommandQueue(queue));
    MUST(clWaitForEvents(1, &done));
    MUST(clReleaseContext(ctx));
}

/* The launch that follows, in another queue, must neither get the blame nor fill the guard again. */
static void two_queues(void)
{
    cl_mem table = zeroed_buffer(0, 400);
    cl_kernel guilty = kernel_for("put", fixed ? 99 : 100, table), innocent = kernel_for("touch", 0, table);
    cl_command_queue other = queue_with(0);
    cl_event first;
    MUST(clEnqueueTask(queue, guilty, 0, NULL, &first)); /* [two_queues] */
    MUST(clFlush(queue));
    MUST(clEnqueueTask(other, innocent, 1, &first, NULL));
    MUST(clFinish(other));
}

/* The second launch overtakes the first, which the program starts only afterwards. */
static void out_of_order(void)
{
    cl_command_queue loose = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel held = kernel_for("put", fixed ? 99 : 100, zeroed_buffer(0, 400));
    cl_kernel prompt = kernel_for("touch", 0, zeroed_buffer(0, 400));
    cl_event gate = clCreateUserEvent(ctx, NULL), done;
    MUST(clEnqueueTask(loose, held, 1, &gate, NULL)); /* [out_of_order] */
    MUST(clEnqueueTask(loose, prompt, 0, NULL, &done));
    MUST(clWaitForEvents(1, &done));
    MUST(clSetUserEventStatus(gate, CL_COMPLETE));
    MUST(clFinish(loose));
}

static void late_in_loop(void)
{
    cl_kernel kernel = build_kernel(ctx, source, "advance");
    cl_mem table = zeroed_buffer(0, 400);
    ARG(kernel, 0, table);
    for (int launch = 1; launch <= 3000; launch++) {
        int at = launch == 2900 && !fixed ? 100 : launch % 100;
        ARG(kernel, 1, at);
        LAUNCH(queue, kernel, 1); /* [late_in_loop] */
    }
    MUST(clFinish(queue));
}

/* Two kernels take turns, in a loop too fast for a check after each. */
static void suspects(void)
{
    cl_mem table = zeroed_buffer(0, 400);
    cl_kernel innocent = kernel_for("touch", 1, table), guilty = build_kernel(ctx, source, "advance");
    ARG(guilty, 0, table);
    for (int launch = 1; launch <= 3000; launch++) {
        int at = launch == 2900 && !fixed ? 100 : 50;
        ARG(guilty, 1, at);
        LAUNCH(queue, innocent, 1);
        LAUNCH(queue, guilty, 1);
    }
    MUST(clFinish(queue));
}

/* Two buffers take turns, and only the one of the even launches is overrun. */
static void swapped(void)
{
    cl_kernel kernel = build_kernel(ctx, source, "advance");
    cl_mem tables[2] = {zeroed_buffer(0, 400), zeroed_buffer(0, 400)};
    for (int launch = 1; launch <= 3000; launch++) {
        int at = launch == 2900 && !fixed ? 100 : 50;
        ARG(kernel, 0, tables[launch % 2]);
        ARG(kernel, 1, at);
        LAUNCH(queue, kernel, 1);
    }
    MUST(clFinish(queue));
}

/* Launches run side by side, between barriers. */
static void side_by_side(void)
{
    cl_command_queue loose = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel innocent = kernel_for("touch", 0, zeroed_buffer(0, 400));
    cl_kernel guilty = kernel_for("put", fixed ? 99 : 100, zeroed_buffer(0, 400));
    for (int round = 0; round < 100; round++) {
        LAUNCH(loose, innocent, 1);
        if (round == 90) LAUNCH(loose, guilty, 1); /* [side_by_side] */
        MUST(clEnqueueBarrierWithWaitList(loose, 0, NULL, NULL));
    }
    MUST(clFinish(loose));
}

static void *launch_often(void *slot)
{
    cl_kernel kernel = kernel_for("put", *(int *)slot, zeroed_buffer(0, 400));
    for (int launch = 0; launch < 200; launch++) {
        LAUNCH(queue, kernel, 1); /* [threads] */
        if (launch % 20 == 19) MUST(clFinish(queue));
    }
    return NULL;
}

static void threads(void)
{
    pthread_t all[3];
    int slots[3] = {0, fixed ? 99 : 100, 50};
    for (int i = 0; i < 3; i++) pthread_create(&all[i], NULL, launch_often, &slots[i]);
    for (int i = 0; i < 3; i++) pthread_join(all[i], NULL);
}

/* The host may change a read-only buffer between launches, in any way. */
static void read_only(void)
{
    cl_mem weights = zeroed_buffer(CL_MEM_READ_ONLY, 400), other = zeroed_buffer(0, 400);
    cl_kernel honest = kernel_for("cheat", 0, weights), kernel = kernel_for("cheat", fixed ? 0 : 5, weights);
    LAUNCH(queue, honest, 1);
    MUST(clEnqueueFillBuffer(queue, weights, &(int){3}, sizeof(int), 0, 400, 0, NULL, NULL));
    LAUNCH(queue, honest, 1);
    MUST(clEnqueueCopyBuffer(queue, other, weights, 0, 0, 40, 0, NULL, NULL));
    LAUNCH(queue, honest, 1);
    int *mapped = clEnqueueMapBuffer(queue, weights, CL_TRUE, CL_MAP_WRITE, 0, 400, 0, NULL, NULL, NULL);
    mapped[7] = 1;
    MUST(clEnqueueUnmapMemObject(queue, weights, mapped, 0, NULL, NULL));
    LAUNCH(queue, kernel, 1); /* [read_only] */
    MUST(clEnqueueWriteBuffer(queue, weights, CL_TRUE, 0, sizeof(int), &(int){9}, 0, NULL, NULL));
    LAUNCH(queue, honest, 1);
    MUST(clFinish(queue));
}

/* One queue fills a part of a read-only buffer that the kernels in another do not use. */
static void streamed(void)
{
    cl_mem weights = zeroed_buffer(CL_MEM_READ_ONLY, 1 << 20);
    cl_kernel honest = kernel_for("cheat", 0, weights);
    cl_command_queue upload = queue_with(0);
    for (int round = 1; round <= 50; round++) {
        MUST(clEnqueueFillBuffer(upload, weights, &round, sizeof round, 4096, 1 << 19, 0, NULL, NULL));
        MUST(clFlush(upload));
        LAUNCH(queue, honest, 1);
    }
    MUST(clFinish(queue));
    MUST(clFinish(upload));
}

static void divide(float *in, float by)
{
    cl_kernel ratio = build_kernel(ctx, source, "ratio"), spread = build_kernel(ctx, source, "spread");
    cl_mem on_in = buffer_with(CL_MEM_COPY_HOST_PTR, 16 * sizeof *in, in);
    /* What an output holds beforehand is no input. */
    cl_mem out = buffer_with(CL_MEM_COPY_HOST_PTR, 16 * sizeof *in, (float[16]){NAN, NAN});
    cl_mem flags = zeroed_buffer(0, 16 * sizeof(int));
    ARG(ratio, 0, on_in);
    ARG(ratio, 1, out);
    ARG(ratio, 2, flags);
    ARG(spread, 0, out);
    for (int round = 0; round < 2; round++) {
        float divisor = round == 0 ? 2 : by;
        ARG(ratio, 3, divisor);
        LAUNCH(queue, ratio, 16); /* [first_nan] */
        LAUNCH(queue, spread, 4);
    }
    MUST(clFinish(queue));
}

static void first_nan(void)
{
    divide((float[16]){1, 1, 1, 1, 1, fixed, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, fixed ? 4 : 0);
}

static void nan_in_data(void)
{
    divide((float[16]){1, NAN}, 4);
}

static void nan_by_value(void)
{
    divide((float[16]){1}, NAN);
}

static void host_pointer(void)
{
    static _Alignas(4096) int table[1024];
    cl_mem on_table = buffer_with(CL_MEM_USE_HOST_PTR, sizeof table, table);
    LAUNCH(queue, kernel_for("put", 0, on_table), 1);
    MUST(clEnqueueReadBuffer(queue, on_table, CL_TRUE, 0, sizeof table, table, 0, NULL, NULL));
}

static void never_waits(void)
{
    cl_event gate = clCreateUserEvent(ctx, NULL);
    MUST(clEnqueueTask(queue, kernel_for("put", 100, zeroed_buffer(0, 400)), 1, &gate, NULL));
    _exit(0);
}

int main(int argc, char **argv)
{
    const struct scenario scenarios[] = {
        {"past_end", past_end},
        {"before_start", before_start},
        {"one_byte", one_byte},
        {"guard_to_guard", guard_to_guard},
        {"sub_buffer", sub_buffer},
        {"svm", svm},
        {"svm_copy", svm_copy},
        {"released", released},
        {"two_queues", two_queues},
        {"out_of_order", out_of_order},
        {"late_in_loop", late_in_loop},
        {"suspects", suspects},
        {"swapped", swapped},
        {"side_by_side", side_by_side},
        {"threads", threads},
        {"read_only", read_only},
        {"streamed", streamed},
        {"first_nan", first_nan},
        {"nan_in_data", nan_in_data},
        {"nan_by_value", nan_by_value},
        {"host_pointer", host_pointer},
        {"never_waits", never_waits},
        {0},
    };
    return run_scenario(scenarios, argc, argv);
}
