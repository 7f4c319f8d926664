/* What the machine can do at best: read memory, and multiply and add. */
#include <omp.h>

typedef double vec __attribute__((vector_size(VECTOR_BYTES), aligned(4)));

/* Four streams a thread read faster than one. */
double read_all(const vec *data, long bytes)
{
    double total = 0;
#pragma omp parallel reduction(+ : total)
    {
        const long length = bytes / VECTOR_BYTES / omp_get_num_threads() / 4;
        const vec *mine = data + 4 * length * omp_get_thread_num();
        vec sums[4] = {{0}};
        for (long i = 0; i + 1 < length; i += 2)
            for (int k = 0; k < 4; k++) sums[k] += mine[k * length + i] + mine[k * length + i + 1];
        total += (sums[0] + sums[1] + sums[2] + sums[3])[0];
    }
    return total;
}

volatile double seed = 0.5, sink;

/* Returns how many multiply-adds it did. */
double multiply_add(void)
{
    enum { CHAINS = 12, STEPS = 5000000 };
#pragma omp parallel
    {
        vec chains[CHAINS], factor = seed - (vec){0};
        for (int k = 0; k < CHAINS; k++) chains[k] = factor * (double)k;
        for (long i = 0; i < STEPS; i++)
            for (int k = 0; k < CHAINS; k++) chains[k] = chains[k] * factor + factor;
        for (int k = 0; k < CHAINS; k++)
            for (int lane = 0; lane < VECTOR_BYTES / 8; lane++) sink = chains[k][lane];
    }
    return (double)CHAINS * STEPS * (VECTOR_BYTES / 8) * omp_get_max_threads();
}
