/* Counts the SIGINTs that it gets until its input ends. */
#include "hazard.h"

static volatile sig_atomic_t count;

static void on_signal(int signal) {
    count += signal == SIGINT;
    MUST(write(1, "signal\n", 7) == 7);
}

int main(void) {
    signal(SIGINT, on_signal);
    say("ready");
    while (getchar() != EOF) {}
    return count;
}
