/* A library that calls from its constructor, and fails one call when it is run. */
#include "hazard.h"

__attribute__((constructor)) static void constructor(void) { pings(2500); }

#ifndef FAIL
#define FAIL fail_in_first
#endif

static __attribute__((noinline)) int FAIL(void) { return clFinish(NULL) + 1; }

int run(void) { return FAIL() + 1; }
