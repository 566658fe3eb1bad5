#define N 4
typedef float real;
typedef struct node { char tag; float4 at[2]; struct inner { real x; } in; } body;
kernel void k(global real *x, /* a comment */ body one, local uchar16 *tile, read_only image2d_t picture, sampler_t how) {}
