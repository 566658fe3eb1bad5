/* Extensions give pitches, pointers, formats and contexts other meanings. */
#include "legal.h"

#include <CL/cl_ext.h>

#define HARDWARE_BUFFER 0x2070
#define WEIGHT_IMAGE_QCOM 0x4110

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc padded = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8, .image_row_pitch = 64};
    cl_mem_properties dma_buf[] = {CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, 3, 0}, none[] = {0};
    char data[64];
    /* One call site, so that the second call differs from the first only in its list. */
    for (volatile int turn = 0; turn < 2; turn++)
        clCreateImageWithProperties(ctx, turn ? none : dma_buf, 0, &format, &padded, NULL, NULL); /* WRONG: must be 0 when host_ptr is NULL */
    clCreateImageWithProperties(ctx, dma_buf, 0, &format, &padded, NULL, NULL);
    clCreateImageWithProperties(ctx, (cl_mem_properties[]){HARDWARE_BUFFER, 1, 0}, 0, NULL, NULL, NULL, NULL);
    clCreateImage(ctx, 0, &format, &(cl_image_desc){.image_type = WEIGHT_IMAGE_QCOM}, NULL, NULL);
    clCreateBufferWithProperties(ctx, (cl_mem_properties[]){CL_MEM_FLAGS, CL_MEM_USE_HOST_PTR, 0}, 0, 64, data, NULL);
    cl_mem own = new_buffer(ctx, 64), other = new_buffer(new_context(), 64);
    OK(EXTENSION(cl_int, clEnqueueCopyBufferP2PAMD)(queue, own, other, 0ul, 0ul, 64ul, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(queue, own, other, 0, 0, 64, 0, NULL, NULL)); /* WRONG: of context#2 */
}
