/* Zeroed memory. Large blocks ask for huge pages, which spare most of their page faults. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

#define HUGE_BYTES (4 << 20)

void *gd_allocate(int64_t bytes)
{
    if (bytes <= GD_SMALL_BYTES) {
        void *volatile small = malloc((size_t)bytes); /* volatile, or this would become `calloc` */
        return small ? memset(small, 0, (size_t)bytes) : NULL;
    }
    char *memory = calloc(1, (size_t)bytes);
#ifdef MADV_HUGEPAGE
    const uintptr_t page = 4096, skipped = -(uintptr_t)memory % page;
    if (memory && bytes >= HUGE_BYTES)
        madvise(memory + skipped, (size_t)bytes - skipped, MADV_HUGEPAGE);
#endif
    return memory;
}
