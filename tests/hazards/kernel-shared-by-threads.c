/* Two threads set the arguments of one cl_kernel and launch it. A barrier forces the bad interleaving.
 * The twin holds a lock from the first argument to the launch, and still shares the kernel.
 * facts: store | thread | clSetKernelArg
 */
#include "hazard.h"
#include <pthread.h>

static cl_kernel kernel;
static pthread_barrier_t together;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct job { cl_command_queue queue; cl_mem out; int value, got; };

static void *work(void *data)
{
    struct job *job = data;
    pthread_mutex_lock(&lock);
    ARG(kernel, 0, job->out);
    ARG(kernel, 1, job->value);
#ifndef FIXED
    pthread_mutex_unlock(&lock);
    pthread_barrier_wait(&together);
    pthread_mutex_lock(&lock);
#endif
    LAUNCH(job->queue, kernel, 1); /* FAILS */
    pthread_mutex_unlock(&lock);
    READ(job->queue, job->out, sizeof(int), &job->got);
    return NULL;
}

int main(void)
{
    cl_context ctx = new_context();
    kernel = build_kernel(ctx, "kernel void store(global int *out, int value) { *out = value; }", "store");
    pthread_barrier_init(&together, NULL, 2);
    struct job jobs[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        jobs[i] = (struct job){new_queue(ctx), buffer_with(ctx, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}), 10 + i};
        pthread_create(&threads[i], NULL, work, &jobs[i]);
    }
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return outcome(jobs[0].got + jobs[1].got, 21);
}
