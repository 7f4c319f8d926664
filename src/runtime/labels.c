/* From a label for each row to the rows of each label. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

#define GOLDEN_RATIO 0x9E3779B97F4A7C15u /* Knuth's multiplicative hash */
#define FIRST_SLOT_BITS 10
#define LABELS_AHEAD 16 /* whose slots are fetched early */
#define SLOTS_PER_ROW 4 /* for whole numbers that are their own hash */

typedef struct {
    uint64_t hash;
    int64_t number; /* one more than the label's code; zero in a free slot */
} slot;

static uint64_t word_at(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Labels of one word that differ have hashes that differ. */
static uint64_t hash_of(const char *label, int64_t size)
{
    uint64_t hash = word_at(label + size - 8) * GOLDEN_RATIO;
    for (int64_t at = 0; at < size - 8; at += 8)
        hash = (hash ^ (hash >> 32) ^ word_at(label + at)) * GOLDEN_RATIO;
    return hash;
}

/* A table with four times the slots. The old one is freed, even if that fails. */
static slot *enlarged(slot *slots, int bits)
{
    const uint64_t last = ((uint64_t)4 << bits) - 1;
    slot *larger = calloc(last + 1, sizeof(slot));
    for (const slot *old = slots; larger && old < slots + ((int64_t)1 << bits); old++) {
        if (!old->number) continue;
        uint64_t k = old->hash >> (62 - bits);
        while (larger[k].number) k = (k + 1) & last;
        larger[k] = *old;
    }
    free(slots);
    return larger;
}

/* Words that lie close together index a table directly. Returns 0 if these do not. */
static int64_t number_close_words(const char *labels, int64_t n_rows, int64_t *codes,
                                  int64_t *firsts)
{
    int64_t least = INT64_MAX, greatest = INT64_MIN, count = 0;
    for (int64_t i = 0; i < n_rows; i++) {
        const int64_t word = (int64_t)word_at(labels + 8 * i);
        least = word < least ? word : least, greatest = word > greatest ? word : greatest;
        if ((uint64_t)greatest - (uint64_t)least >= (uint64_t)(SLOTS_PER_ROW * n_rows)) return 0;
    }
    if (!n_rows || n_rows > INT32_MAX) return 0;
    int32_t *numbers = calloc((size_t)(greatest - least) + 1, sizeof(int32_t));
    if (!numbers) return -1;
    for (int64_t i = 0; i < n_rows; i++) {
        int32_t *number = numbers + (word_at(labels + 8 * i) - (uint64_t)least);
        if (!*number) firsts[count++] = i, *number = (int32_t)count;
        codes[i] = *number - 1;
    }
    free(numbers);
    return count;
}

int64_t gd_number_labels(const char *labels, int64_t n_rows, int64_t size, int64_t *codes,
                         int64_t *firsts)
{
    int64_t count = size == 8 ? number_close_words(labels, n_rows, codes, firsts) : 0;
    if (count) return count;
    int bits = FIRST_SLOT_BITS;
    slot *slots = calloc((size_t)1 << bits, sizeof(slot));
    for (int64_t i = 0; slots && i < n_rows; i++) {
        const char *label = labels + i * size;
        const uint64_t hash = hash_of(label, size), last = ((uint64_t)1 << bits) - 1;
        if (size == 8 && i + LABELS_AHEAD < n_rows)
            __builtin_prefetch(slots + (hash_of(label + 8 * LABELS_AHEAD, 8) >> (64 - bits)));
        uint64_t k = hash >> (64 - bits);
        for (; slots[k].number; k = (k + 1) & last)
            if (slots[k].hash == hash &&
                (size == 8 ||
                 !memcmp(label, labels + firsts[slots[k].number - 1] * size, (size_t)size)))
                break;
        if (!slots[k].number) {
            firsts[count] = i;
            slots[k] = (slot){hash, ++count};
        }
        codes[i] = slots[k].number - 1;
        if ((uint64_t)count > last / 2) slots = enlarged(slots, bits), bits += 2;
    }
    if (!slots) return -1;
    free(slots);
    return count;
}

bool gd_sort_by_code(const int64_t *codes, int64_t n_rows, int64_t n_codes, int64_t *bounds,
                     int64_t *order)
{
    memset(bounds, 0, (size_t)(1 + n_codes) * sizeof(int64_t));
    for (int64_t i = 0; i < n_rows; i++) {
        if (codes[i] < 0 || codes[i] >= n_codes) return false;
        bounds[1 + codes[i]]++;
    }
    /* Each bound stands at its code's start, and moves to its stop as the rows are placed. */
    for (int64_t k = 1, start = 0; k <= n_codes; k++) {
        start += bounds[k];
        bounds[k] = start - bounds[k];
    }
    for (int64_t i = 0; i < n_rows; i++) order[bounds[1 + codes[i]]++] = i;
    return true;
}
