/* Uses OpenCL, and then ends in the way that its first argument names. */
#include "hazard.h"

#include <sys/syscall.h>

static void crash(void) { raise(SIGSEGV); }

/* A child that uses OpenCL and then idles. */
static pid_t idle_worker(void) {
    int ready[2];
    char byte;
    MUST(pipe(ready) == 0);
    pid_t child = fork();
    if (child == 0) {
        pings(10);
        MUST(write(ready[1], "", 1) == 1);
        for (;;) pause();
    }
    MUST(read(ready[0], &byte, 1) == 1);
    return child;
}

static volatile sig_atomic_t reaped;
static void reap(int signal) { reaped = waitpid(-1, NULL, 0) > 0 && signal; }

int main(int argc, char **argv) {
    const char *fate = argv[1];
#define IS(name) (!strcmp(fate, name))
    if (IS("end-workers")) {
        pid_t first = idle_worker(), second = idle_worker();
        kill(first, SIGTERM), kill(second, SIGKILL);
        return wait(NULL) < 0 || wait(NULL) < 0;
    }
    if (IS("kill-worker")) {
        /* The signal comes from elsewhere, as when the machine is out of memory. */
        syscall(SYS_kill, idle_worker(), SIGKILL);
        return wait(NULL) < 0;
    }
    if (IS("waitid") || IS("handler")) {
        siginfo_t info;
        if (IS("handler")) signal(SIGCHLD, reap);
        if (fork() == 0) pings(10), crash();
        if (IS("waitid")) return waitid(P_ALL, 0, &info, WEXITED);
        while (!reaped) usleep(1000);
        return 0;
    }
    if (IS("system")) return system(argv[2]) < 0;
    pings(10);
    if (IS("crash")) crash();
    if (IS("fail")) clCreateBuffer(context(), 0, 0, NULL, NULL);
    if (IS("_exit")) _exit(0);
    if (IS("quick_exit")) quick_exit(0);
    if (IS("raw-exit")) syscall(SYS_exit_group, 0);
    if (IS("exec") && argc > 2) execvp(argv[2], argv + 2);
    if (IS("vfork")) {
        if (vfork() == 0) _exit(0);
        crash();
    }
    if (IS("sleep")) say("asleep"), sleep(60);
    if (IS("fork-then-release")) {
        cl_mem buffer = new_buffer(64);
        size_t size;
        int released[2];
        MUST(pipe(released) == 0);
        if (fork() == 0) {
            MUST(read(released[0], &size, 1) == 1);
            _exit(clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof size, &size, NULL));
        }
        clReleaseMemObject(buffer);
        MUST(write(released[1], "", 1) == 1 && wait(NULL) > 0);
    }
    return 0;
}
