/* Ends without running any exit handler. */
#include "hazard.h"

int main(void) {
    pings(5000);
    _exit(3);
}
