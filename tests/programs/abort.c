/* Aborts. */
#include "hazard.h"

int main(void) {
    pings(5000);
    abort();
}
