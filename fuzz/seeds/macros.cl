// -D N=2 -D CAT(a,b)=a##b -U M -I inc
#pragma once
#include "self.h"
#define S(x) #x
#define ARGS(first, ...) first, ## __VA_ARGS__
#if defined(cl_khr_fp64) && __OPENCL_VERSION__ >= 120
#define real double
#elif (N << 1 | 1) % 3 ? 'a' : 0x1u
#define real float
#else
#error
#endif
#pragma pack(push, 2)
enum { A = N, B };
typedef union __attribute__((packed)) { char c[B + sizeof(int)]; struct { global int *p; }; } __attribute__((aligned(8))) u;
_Pragma(S(pack(pop)))
constant int table[] = {1, 2};
kernel void k(ARGS(global real *x, CAT(float, 4) (*y)[2], u z)) { if (x) { y = 0; } }
