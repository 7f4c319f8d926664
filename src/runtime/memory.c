/* Zeroed memory. Large blocks ask for huge pages, which spare most of their page faults. */
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime.h"

#define HUGE_BYTES (4 << 20)

void *gd_allocate(int64_t bytes)
{
    char *memory = calloc(1, (size_t)bytes);
#ifdef MADV_HUGEPAGE
    const uintptr_t page = 4096, skipped = -(uintptr_t)memory % page;
    if (memory && bytes >= HUGE_BYTES)
        madvise(memory + skipped, (size_t)bytes - skipped, MADV_HUGEPAGE);
#endif
    return memory;
}
