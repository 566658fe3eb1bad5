/* Calls from an exit handler that predates its first call, and from a destructor. */
#include "hazard.h"

static void handler(void) { pings(2000); }

__attribute__((destructor)) static void destructor(void) { pings(2000); }

int main(void) {
    atexit(handler);
    pings(1000);
    return 0;
}
