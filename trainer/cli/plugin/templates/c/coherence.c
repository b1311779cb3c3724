/* A progrs coherence policy: it turns a solution's step scores into one process score from 0 to 1.
 * progrs_plugin.h has the rules. */
#include <math.h>
#include <stdlib.h>

#include "progrs_plugin.h"

typedef struct {
    double weight;
} settings;

/* Put your rule here. Each solution has at least one score. */
static uint32_t aggregate(void *state, const progrs_host *host, const progrs_scores *solutions, size_t count,
                          double *process) {
    const settings *self = state;
    (void)host;
    for (size_t i = 0; i < count; i++) {
        double sum = 0, lowest = 1;
        for (size_t step = 0; step < solutions[i].len; step++) {
            sum += solutions[i].ptr[step];
            lowest = fmin(lowest, solutions[i].ptr[step]);
        }
        double mean = sum / (double)solutions[i].len;
        process[i] = mean + self->weight * (lowest - mean);
    }
    return PROGRS_OK;
}

/* Reads the keys of [reward.coherence], which the host has checked against the schema below. */
static uint32_t create(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state) {
    (void)component, (void)seed;
    settings *made = malloc(sizeof *made);
    if (!made) {
        host->fail(host, progrs_text("out of memory"));
        return PROGRS_FAILED;
    }
    made->weight = host->json_number(params, "weight");
    *state = made;
    return PROGRS_OK;
}

static const progrs_component component = {
    .size = sizeof(progrs_component),
    .kind = PROGRS_COHERENCE,
    .name = "@NAME@",
    .summary = "A blend of the mean step score and the lowest",
    .schema = "{\"properties\": {\"weight\": {\"type\": \"number\", \"default\": 0.5, \"minimum\": 0, \"maximum\": 1,"
              " \"description\": \"The weight of the lowest step score against the mean.\"}}}",
    .create = create,
    .destroy = free,
    .aggregate = aggregate,
};

PROGRS_EXPORT(&component)
