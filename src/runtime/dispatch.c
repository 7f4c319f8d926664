/* Which compiled copies of the kernels this CPU can run. */
#include "runtime.h"

extern const gd_kernels gd_kernels_baseline, gd_kernels_avx2, gd_kernels_avx512;

const gd_kernels *gd_active = &gd_kernels_baseline;

const gd_kernels *gd_variant(int k)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f") && k-- == 0) return &gd_kernels_avx512;
        if (k-- == 0) return &gd_kernels_avx2;
    }
#endif
    return k == 0 ? &gd_kernels_baseline : NULL;
}
