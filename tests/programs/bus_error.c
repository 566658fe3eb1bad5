/* Handles a SIGBUS of its own, says what it sees of that signal's action, and dies of a second one. */
#include "hazard.h"

#include <setjmp.h>
#include <sys/mman.h>

static sigjmp_buf back;

static void on_bus_error(int signal, siginfo_t *info, void *unused) { siglongjmp(back, signal == info->si_signo && unused); }

static void show(void) {
    struct sigaction now;
    sigaction(SIGBUS, NULL, &now);
    printf("%d %d %x\n", now.sa_handler == SIG_DFL, now.sa_sigaction == on_bus_error, now.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESETHAND));
    fflush(stdout);
}

int main(void) {
    volatile char *beyond = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    ping(0), show();
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_RESETHAND}, NULL);
    show();
    if (!sigsetjmp(back, 1)) return *beyond;
    show();
    return *beyond;
}
