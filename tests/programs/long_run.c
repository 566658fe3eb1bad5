/* usage: long_run COUNT PAUSE. Pings, with a pause in microseconds after each, between two failures. */
#include "hazard.h"

int main(int argc, char **argv) {
    MUST(argc == 3);
    clFlush(NULL);
    for (long number = 0, pause = atol(argv[2]); number < atol(argv[1]); number++) {
        ping(number * 7919 % 100003);
        if (pause) usleep(pause);
    }
    clReleaseMemObject(new_buffer(64));
    return clFinish(NULL) == CL_SUCCESS;
}
