/* Uniform draws from PyTorch's random words, spent as pyg-lib spends them, so that the same
 * torch.manual_seed gives the same neighbours. */
#include "glue.h"

#include "base/base.h"

#include <assert.h>

/* Words come in blocks of this many, and each block is read from its end. */
#define BLOCK_WORDS 128

/* A draw takes the lowest 16, 32 or 64 bits that are left of a word. */
typedef struct reader {
    const uint64_t *words;
    size_t opened;
    uint64_t word;
    unsigned left; /* of its bits */
} reader;

static unsigned bits_for(uint64_t range)
{
    if (range <= UINT16_MAX)
        return 16;
    return range <= UINT32_MAX ? 32 : 64;
}

/* Sets `bits` aside, and returns whether that takes a new word. */
static bool spend(reader *self, unsigned bits)
{
    bool is_new = self->left < bits;
    self->opened += is_new;
    self->left = (is_new ? 64 : self->left) - bits;
    return is_new;
}

static uint64_t draw_below(reader *self, uint64_t range)
{
    assert(range > 0);
    unsigned bits = bits_for(range);
    if (spend(self, bits))
        self->word = self->words[(self->opened - 1) ^ (BLOCK_WORDS - 1)];
    uint64_t most = UINT64_MAX >> (64 - bits);
    uint64_t value = self->word & most;
    self->word = bits < 64 ? self->word >> bits : 0;
    uint64_t drawn = value % range;
    if (value - drawn <= most - (range - 1))
        return drawn;
    /* The values above the last whole multiple of the range would favour its low end. They are
     * drawn again without a further word, so that all other draws stay pyg-lib's. */
    return cv_below(cv_draw(self->words[0], 64 * self->opened + self->left), range);
}

static bool takes_all(int64_t degree, int64_t fanout, bool replace)
{
    return degree == 0 || (!replace && degree <= fanout);
}

/* Without replacement, the ranges are those of Floyd's algorithm. */
static uint64_t range_of(int64_t degree, int64_t fanout, bool replace, int64_t draw)
{
    return (uint64_t)(replace ? degree : degree - fanout + draw + 1);
}

size_t covey_py_words_to_pick(const int64_t *begins, const int64_t *ends, size_t count,
                              int64_t fanout, bool replace)
{
    reader counter = {0};
    for (size_t i = 0; i < count; i++) {
        int64_t degree = ends[i] - begins[i];
        for (int64_t draw = 0; !takes_all(degree, fanout, replace) && draw < fanout; draw++)
            spend(&counter, bits_for(range_of(degree, fanout, replace, draw)));
    }
    return CV_MAX((counter.opened + BLOCK_WORDS - 1) / BLOCK_WORDS, 1) * BLOCK_WORDS;
}

/* `is_taken` has a flag for each index of the run, and is left all false. */
static void pick_run(reader *from, int64_t degree, int64_t fanout, bool replace, bool *is_taken,
                     int64_t *picks)
{
    for (int64_t draw = 0; draw < fanout; draw++) {
        uint64_t range = range_of(degree, fanout, replace, draw);
        uint64_t pick = draw_below(from, range);
        picks[draw] = (int64_t)(is_taken[pick] ? range - 1 : pick);
        is_taken[picks[draw]] = !replace;
    }
    for (int64_t draw = 0; draw < fanout; draw++)
        is_taken[picks[draw]] = false;
}

covey_status covey_py_pick(const int64_t *begins, const int64_t *ends, size_t count, int64_t fanout,
                           bool replace, const uint64_t *words, int64_t *picks)
{
    int64_t longest = 1;
    for (size_t i = 0; i < count; i++)
        longest = CV_MAX(longest, ends[i] - begins[i]);
    bool *is_taken;
    CV_TRY(CV_NEW(is_taken, (size_t)longest));
    reader from = {.words = words};
    for (size_t i = 0; i < count; i++) {
        int64_t degree = ends[i] - begins[i];
        bool is_whole = takes_all(degree, fanout, replace);
        if (!is_whole)
            pick_run(&from, degree, fanout, replace, is_taken, picks);
        for (int64_t k = 0; k < (is_whole ? degree : fanout); k++, picks++)
            *picks = begins[i] + (is_whole ? k : *picks);
    }
    free(is_taken);
    return COVEY_OK;
}
