/* A callback throws an exception through the driver and the wrapper. */
#undef _GNU_SOURCE
#include "hazard.h"

int main() {
    try {
        call_back([](cl_mem, void *) { throw 7; });
    } catch (int caught) {
        printf("caught %d\n", caught);
    }
    pings(5000);
}
