/* Passes one incompressible source of 200 KB fifty times, each time with a short part of its own. */
#include "hazard.h"

int main(void) {
    static char header[200001];
    for (size_t i = 0; i < sizeof header - 1; i++) header[i] = 'a' + rand() % 26;
    for (int i = 0; i < 50; i++) {
        char own[32];
        sprintf(own, "part %d, and not this", i % 10);
        clReleaseProgram(clCreateProgramWithSource(context(), 2, (const char *[]){header, own}, (size_t[]){0, 6}, NULL));
    }
    return 0;
}
