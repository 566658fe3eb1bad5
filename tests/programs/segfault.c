/* Crashes inside the driver, which is given text where an array of strings belongs. */
#include "hazard.h"

int main(void) {
    pings(5000);
    clCreateProgramWithSource(context(), 1, (const char **)"kernel void k() {}", NULL, NULL); /* HERE */
    return 0;
}
