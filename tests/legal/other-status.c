/* These calls fail for lack of memory, or for an earlier kernel's fault. Nothing in them is the cause. */
#include "legal.h"

#define VA_API_DISPLAY_INTEL 0x4097
#define EXT_PTR_XILINX (1ul << 31)

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_device_id device = first_device();
    cl_mem buffer = new_buffer(ctx, 64);
    cl_event unused = NULL;
    char data[64];
    cl_context_properties list[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)first_platform(), VA_API_DISPLAY_INTEL, 1234, 0};
    fail_with("clCreateContext", CL_OUT_OF_HOST_MEMORY);
    clCreateContext(list, 1, &device, NULL, NULL, NULL); /* UNPROVEN: CL_CONTEXT_VA_API_DISPLAY_INTEL=0x4d2 */
    fail_with("clCreateContext", CL_INVALID_VALUE);
    clCreateContext((cl_context_properties[]){0x4fff, 1, 0}, 1, &device, NULL, NULL, NULL); /* UNPROVEN: 0x4fff */
    fail_with("clCreateContext", CL_INVALID_PROPERTY);
    clCreateContext(list, 1, &device, NULL, NULL, NULL); /* WRONG: refuses the key CL_CONTEXT_VA_API_DISPLAY_INTEL */

    fail_with("clCreateBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE);
    clCreateBuffer(ctx, CL_MEM_READ_WRITE | EXT_PTR_XILINX, 4096, NULL, NULL); /* UNPROVEN: 0x80000000 */
    clCreateBuffer(ctx, CL_MEM_READ_WRITE, 64, data, NULL); /* UNPROVEN: need not be why it failed: host_ptr is given */
    fail_with("clCreateBuffer", CL_INVALID_VALUE);
    clCreateBuffer(ctx, CL_MEM_READ_WRITE | EXT_PTR_XILINX, 4096, NULL, NULL); /* UNPROVEN: flags has unknown bits */
    clCreateBuffer(ctx, CL_MEM_READ_WRITE, 64, data, NULL); /* WRONG: host_ptr is given */

    fail_with("clEnqueueReadBuffer", CL_INVALID_COMMAND_QUEUE);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 64, data, 0, &unused, NULL); /* UNPROVEN: need not be why it failed: num_events_in_wait_list is 0 */

    const char *source = "kernel void k(int n) {}";
    fail_with("clBuildProgram", CL_INVALID_BUILD_OPTIONS);
    clBuildProgram(new_program(ctx, source), 0, NULL, "-cl-std=CL3.1", NULL, NULL); /* UNPROVEN: CL3.1 */
    clBuildProgram(new_program(ctx, source), 0, NULL, "-cl-std=CL3.1 -w -O9", NULL, NULL); /* WRONG: the option "-O9", which */
    clBuildProgram(new_program(ctx, source), 0, NULL, "-cl-std=CLC++", NULL, NULL); /* WRONG: the option "-cl-std=CLC++" | language version */
    clBuildProgram(new_program(ctx, source), 0, NULL, "-cl-std=CL2.0 -O9", NULL, NULL); /* WRONG: at least one of */
}
