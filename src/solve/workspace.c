/* Zeroed memory that is freed all at once. A small fit takes its own from a few small blocks. */
#include <stdlib.h>

#include "solve.h"

#ifdef __SANITIZE_ADDRESS__
#define BLOCK_WORDS 0 /* a block for each request, so that an overrun shows */
#else
#define BLOCK_WORDS (GD_SMALL_BYTES / 8 - 2)
#endif

void *gd_take(gd_workspace *work, int64_t n_words)
{
    if (!work->next || n_words > work->room) {
        const int64_t size = n_words > BLOCK_WORDS ? n_words : BLOCK_WORDS;
        void **block = gd_allocate((2 + size) * 8);
        if (!block) {
            work->has_failed = true;
            return NULL;
        }
        *block = work->blocks; /* each starts with a link to the one before */
        *work = (gd_workspace){block, (double *)block + 2, size, work->has_failed};
    }
    work->room -= n_words;
    work->next += n_words;
    return work->next - n_words;
}

void gd_release(gd_workspace *work)
{
    for (void **block = work->blocks, **before; block; block = before) {
        before = *block;
        free(block);
    }
    *work = (gd_workspace){0};
}
