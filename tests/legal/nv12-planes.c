/* Under cl_intel_planar_yuv, a plane takes its sizes from the whole image, and may have wider access than it. */
#include "legal.h"

#include <CL/cl_ext.h>

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS | CL_MEM_ACCESS_FLAGS_UNRESTRICTED_INTEL;
    cl_image_desc whole = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    cl_image_desc part = {.image_type = CL_MEM_OBJECT_IMAGE2D};
    part.mem_object = clCreateImage(ctx, flags, &(cl_image_format){CL_NV12_INTEL, CL_UNORM_INT8}, &whole, NULL, NULL);
    cl_mem luma = clCreateImage(ctx, CL_MEM_READ_WRITE, &(cl_image_format){CL_R, CL_UNORM_INT8}, &part, NULL, NULL);
    part.image_depth = 1;
    cl_mem chroma = clCreateImage(ctx, CL_MEM_READ_WRITE, &(cl_image_format){CL_RG, CL_UNORM_INT8}, &part, NULL, NULL);
    size_t origin[3] = {0}, full[] = {16, 16, 1}, half[] = {8, 8, 1};
    char pixels[512] = {0};
    OK(clEnqueueWriteImage(queue, luma, CL_TRUE, origin, full, 0, 0, pixels, 0, NULL, NULL));
    OK(clEnqueueWriteImage(queue, chroma, CL_TRUE, origin, half, 0, 0, pixels, 0, NULL, NULL));
    OK(clEnqueueWriteImage(queue, chroma, CL_TRUE, origin, full, 0, 0, pixels, 0, NULL, NULL)); /* WRONG: extent is [8, 8, 1] */
}
