/* Names ranges, and pauses around a part that fails and makes an object. */
#include "hazard.h"

#include "../../include/cltrace.h"

int main(void) {
    cltrace_markers markers = cltrace_get_markers(platform());
    cltrace_push_range(&markers, "whole <run>");
    for (int frame = 0; frame < 3; frame++) cltrace_push_range(&markers, "frame"), ping(frame), cltrace_pop_range(&markers);
    cltrace_pause(&markers);
    cltrace_push_range(&markers, "unseen"), pings(100), cltrace_pop_range(&markers);
    cl_mem buffer = new_buffer(64);
    clFlush(NULL);
    cltrace_resume(&markers);
    return clEnqueueReadBuffer(new_queue(0), buffer, CL_TRUE, 0, 4, &(int){0}, 0, NULL, NULL);
}
