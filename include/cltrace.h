/* Names ranges of a program, and pauses its recording, when it runs under cltrace. Untraced, each call
 * does nothing. There is nothing to link.
 *
 *     cltrace_markers markers = cltrace_get_markers(platform);
 *     cltrace_push_range(&markers, "blur");
 *     ...
 *     cltrace_pop_range(&markers);
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef CLTRACE_H
#define CLTRACE_H

#include <CL/cl.h>
#include <string.h>

/* Each is NULL in an untraced run. */
typedef struct {
    void (*push_range)(const char *name);
    void (*pop_range)(void);
    void (*pause)(void);
    void (*resume)(void);
} cltrace_markers;

static inline cltrace_markers cltrace_get_markers(cl_platform_id platform) {
    void *found[4];
    cltrace_markers markers;
    found[0] = clGetExtensionFunctionAddressForPlatform(platform, "clPushRangeCLTRACE");
    found[1] = clGetExtensionFunctionAddressForPlatform(platform, "clPopRangeCLTRACE");
    found[2] = clGetExtensionFunctionAddressForPlatform(platform, "clPauseCLTRACE");
    found[3] = clGetExtensionFunctionAddressForPlatform(platform, "clResumeCLTRACE");
    /* ISO C has no cast from a data pointer to a function pointer. */
    memcpy(&markers, found, sizeof markers);
    return markers;
}

/* Ranges nest, up to 128 deep, and belong to the calling thread. Up to 256 bytes of the name are copied. */
static inline void cltrace_push_range(const cltrace_markers *markers, const char *name) {
    if (markers->push_range) markers->push_range(name);
}

static inline void cltrace_pop_range(const cltrace_markers *markers) {
    if (markers->pop_range) markers->pop_range();
}

/* While the process is paused, only failures and the lives of objects are recorded. */
static inline void cltrace_pause(const cltrace_markers *markers) {
    if (markers->pause) markers->pause();
}

static inline void cltrace_resume(const cltrace_markers *markers) {
    if (markers->resume) markers->resume();
}

#endif
