#include "elastic/sampler.h"

#include "group/group.h"

covey_status covey_sampler_create(int64_t samples, uint64_t seed, bool shuffle,
                                  covey_sampler **result)
{
    if (samples < 1 || samples > COVEY_MAX_SAMPLES)
        return cv_fail(COVEY_ERR_ARGUMENT, "a sampler takes 1 to 2^62 samples, not %" PRId64,
                       samples);
    covey_sampler *sampler;
    CV_TRY(CV_NEW(sampler, 1));
    *sampler = (covey_sampler){.samples = samples, .seed = seed, .shuffle = shuffle};
    *result = sampler;
    return COVEY_OK;
}

void covey_sampler_destroy(covey_sampler *sampler)
{
    free(sampler);
}

int64_t covey_sampler_epoch(const covey_sampler *sampler)
{
    return sampler->epoch;
}

int64_t covey_sampler_cursor(const covey_sampler *sampler)
{
    return sampler->cursor;
}

covey_status covey_sampler_seek(covey_sampler *sampler, int64_t epoch, int64_t cursor)
{
    if (epoch < 0 || cursor < 0 || cursor >= sampler->samples)
        return cv_fail(COVEY_ERR_RANGE,
                       "epoch %" PRId64 ", cursor %" PRId64 " is no place among %" PRId64
                       " samples",
                       epoch, cursor, sampler->samples);
    sampler->epoch = epoch;
    sampler->cursor = cursor;
    return COVEY_OK;
}

int64_t covey_sampler_next_size(const covey_sampler *sampler, int64_t batch)
{
    int64_t left = sampler->samples - sampler->cursor;
    return batch < 0 ? 0 : CV_MIN(batch, left);
}

int64_t cv_sampler_place(const covey_sampler *sampler, int64_t batch, int share, int shares)
{
    uint64_t size = (uint64_t)covey_sampler_next_size(sampler, batch);
    return sampler->cursor + (int64_t)cv_share_start(size, (uint64_t)share, (uint64_t)shares);
}

void cv_sampler_order(const covey_sampler *sampler, size_t count, int64_t *values)
{
    uint64_t key = cv_draw(cv_key(sampler->seed, CV_STREAM_EPOCH), (uint64_t)sampler->epoch);
    if (sampler->shuffle)
        cv_permute_all(key, (uint64_t)sampler->samples, count, (uint64_t *)values);
}

covey_status covey_sampler_share(const covey_sampler *sampler, int64_t batch, int share, int shares,
                                 int64_t *ids, size_t *count)
{
    if (batch < 1 || share < 0 || share >= shares)
        return cv_fail(COVEY_ERR_ARGUMENT, "there is no share %d of %d in a batch of %" PRId64,
                       share, shares, batch);
    int64_t start = cv_sampler_place(sampler, batch, share, shares);
    size_t size = (size_t)(cv_sampler_place(sampler, batch, share + 1, shares) - start);
    for (size_t i = 0; i < size; i++)
        ids[i] = start + (int64_t)i;
    cv_sampler_order(sampler, size, ids);
    *count = size;
    return COVEY_OK;
}

void covey_sampler_advance(covey_sampler *sampler, int64_t batch)
{
    sampler->cursor += covey_sampler_next_size(sampler, batch);
    if (sampler->cursor == sampler->samples) {
        sampler->cursor = 0;
        sampler->epoch++;
    }
}
