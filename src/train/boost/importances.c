#include "train/boost/importances.h"

#include "boost/boost.h"
#include "io/io.h"

#include <math.h>

#define HEADER "feature,importance,gain,weight,cover,total_gain,total_cover\n"

/* The sums over a feature's splits, from which XGBoost's other measures follow. */
enum {
    SPLITS,
    GAIN,
    COVER,
    SUMS
};

typedef struct feature {
    size_t number;
    double sums[SUMS];
} feature;

typedef CV_VECTOR(feature) features;

/* XGBoost lists the features that have splits, in rising order, as "f" and their number. */
static covey_status read_sums(void *model, features *used)
{
    static const char *const configs[SUMS] = {[SPLITS] = "{\"importance_type\":\"weight\"}",
                                              [GAIN] = "{\"importance_type\":\"total_gain\"}",
                                              [COVER] = "{\"importance_type\":\"total_cover\"}"};
    for (int kind = 0; kind < SUMS; kind++) {
        uint64_t count;
        uint64_t dimensions;
        const uint64_t *shape;
        const char **names;
        const float *scores;
        CV_TRY(CV_XGB(XGBoosterFeatureScore(model, configs[kind], &count, &names, &dimensions,
                                            &shape, &scores)));
        CV_TRY(CV_RESIZE(*used, count));
        for (size_t i = 0; i < count; i++) {
            used->data[i].number = strtoull(names[i] + 1, NULL, 10);
            used->data[i].sums[kind] = scores[i];
        }
    }
    return COVEY_OK;
}

/* A LIBSVM file has no fields, so its many unused indices are left out. */
static covey_status add_unused(const cv_schema *schema, features *all)
{
    size_t used = all->count;
    for (size_t number = 0, next = 0; number < schema->fields.count; number++) {
        if (next < used && all->data[next].number == number)
            next++;
        else
            CV_TRY(CV_PUSH(*all, (feature){.number = number}));
    }
    return COVEY_OK;
}

static double mean_of(const feature *one, int kind)
{
    return one->sums[kind] / fmax(one->sums[SPLITS], 1);
}

static int by_falling_gain(const void *first, const void *second)
{
    const feature *a = first;
    const feature *b = second;
    if (mean_of(a, GAIN) != mean_of(b, GAIN))
        return mean_of(a, GAIN) > mean_of(b, GAIN) ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* A name that a spreadsheet would run as a formula gets an apostrophe, as in `covey predict`. */
static covey_status write_name(const char *name, cv_bytes *text)
{
    bool is_formula = strchr("=+-@\t\r", name[0]) && !cv_parse_number(name, '.', &(double){0});
    size_t quotes = strpbrk(name, ",\"\r\n") ? 1 : 0;
    CV_TRY(cv_bytes_append(text, "\"", quotes));
    CV_TRY(cv_bytes_append(text, "'", is_formula));
    for (; *name; name++)
        CV_TRY(*name == '"' ? cv_bytes_append(text, "\"\"", 2) : cv_bytes_append(text, name, 1));
    return cv_bytes_append(text, "\"", quotes);
}

static covey_status write_line(const cv_schema *schema, const feature *one, double all_gains,
                               cv_bytes *text)
{
    char words[160];
    const cv_field *field =
        one->number < schema->fields.count ? &schema->fields.data[one->number] : NULL;
    snprintf(words, sizeof words, field ? "column %zu" : "%zu",
             field ? field->position + 1 : one->number);
    CV_TRY(write_name(field && field->name[0] ? field->name : words, text));
    snprintf(words, sizeof words, ",%.6g,%.6g,%.0f,%.6g,%.6g,%.6g\n",
             all_gains != 0 ? mean_of(one, GAIN) / all_gains : 0, mean_of(one, GAIN),
             one->sums[SPLITS], mean_of(one, COVER), one->sums[GAIN], one->sums[COVER]);
    return cv_bytes_append(text, words, strlen(words));
}

static covey_status write_table(const cv_schema *schema, features *all, cv_bytes *text)
{
    double all_gains = 0;
    for (size_t i = 0; i < all->count; i++)
        all_gains += mean_of(&all->data[i], GAIN);
    if (all->count)
        qsort(all->data, all->count, sizeof *all->data, by_falling_gain);
    CV_TRY(cv_bytes_append(text, HEADER, strlen(HEADER)));
    for (size_t i = 0; i < all->count; i++)
        CV_TRY(write_line(schema, &all->data[i], all_gains, text));
    return COVEY_OK;
}

covey_status cv_importances_save(void *model, const cv_schema *schema, const char *path)
{
    features all = {0};
    cv_bytes text = {0};
    covey_status status = read_sums(model, &all);
    CV_THEN(status, add_unused(schema, &all));
    CV_THEN(status, write_table(schema, &all, &text));
    CV_THEN(status, cv_file_replace(path, text.data, text.count));
    free(all.data);
    free(text.data);
    return status;
}
