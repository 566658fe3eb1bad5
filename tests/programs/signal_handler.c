/* Calls from a handler that interrupts other calls at any point, and prints how many it made in all. */
#include "hazard.h"

#include <sys/time.h>

static volatile sig_atomic_t handled;

static void on_alarm(int signal) {
    ping(signal);
    handled++;
}

int main(void) {
    long made = 0;
    platform();
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (handled < 20) ping(made++);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", made + handled);
    return 0;
}
