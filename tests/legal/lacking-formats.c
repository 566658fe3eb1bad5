/* PoCL lacks these formats. Only the last two are ones that no version and no extension defines. */
#include "legal.h"

#define UNORM_INT_2_101010_EXT 0x10E5

int main(void)
{
    cl_context ctx = new_context();
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    clCreateImage(ctx, 0, &(cl_image_format){CL_ABGR, UNORM_INT_2_101010_EXT}, &desc, NULL, NULL); /* WRONG: the device lacks this format */
    clCreateImage(ctx, 0, &(cl_image_format){CL_RGBx, CL_UNORM_INT8}, &desc, NULL, NULL); /* WRONG: the device lacks this format */
    clCreateImage(ctx, 0, &(cl_image_format){0x4134, CL_UNORM_INT8}, &desc, NULL, NULL); /* WRONG: the device lacks this format */
    clCreateImage(ctx, 0, &(cl_image_format){CL_RGBA, UNORM_INT_2_101010_EXT}, &desc, NULL, NULL); /* WRONG: goes only with CL_ABGR */
    clCreateImage(ctx, 0, &(cl_image_format){CL_FLOAT, CL_RGBA}, &desc, NULL, NULL); /* WRONG: the order comes first */
}
