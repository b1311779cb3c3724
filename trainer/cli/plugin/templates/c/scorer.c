/* A progrs scorer: it gives each step of a solution a score from 0 to 1. progrs_plugin.h has the rules. */
#include <stdlib.h>

#include "progrs_plugin.h"

typedef struct {
    double repeated;
} settings;

/* A progrs_str has no NUL at its end, so strcmp will not do. */
static int same(progrs_str a, progrs_str b) { return a.len == b.len && memcmp(a.ptr, b.ptr, a.len) == 0; }

/* Put your rule here. host->json_text(rollout->columns, ...) reads the other columns of the problem's row. */
static uint32_t score(void *state, const progrs_host *host, const progrs_rollout *const *rollouts,
                      size_t count) {
    const settings *self = state;
    for (size_t i = 0; i < count; i++) {
        const progrs_str *steps = rollouts[i]->steps;
        double *scores = host->step_scores(host, i, rollouts[i]->step_count);
        if (!scores) return PROGRS_FAILED;
        for (size_t step = 0; step < rollouts[i]->step_count; step++) {
            size_t first = 0;
            while (!same(steps[first], steps[step])) first++;
            scores[step] = first == step ? 1.0 : self->repeated;
        }
    }
    return PROGRS_OK;
}

/* Reads the keys of [reward.scorer], which the host has checked against the schema below. */
static uint32_t create(const progrs_component *component, const progrs_host *host, progrs_str params,
                       uint64_t seed, void **state) {
    (void)component, (void)seed;
    settings *made = malloc(sizeof *made);
    if (!made) {
        host->fail(host, progrs_text("out of memory"));
        return PROGRS_FAILED;
    }
    made->repeated = host->json_number(params, "repeated");
    *state = made;
    return PROGRS_OK;
}

static const progrs_component component = {
    .size = sizeof(progrs_component),
    .kind = PROGRS_SCORER,
    .name = "@NAME@",
    .summary = "1 for a new step, and less for one that repeats an earlier step",
    .schema = "{\"properties\": {\"repeated\": {\"type\": \"number\", \"default\": 0, \"minimum\": 0, \"maximum\": 1,"
              " \"description\": \"The score of a step that repeats an earlier one.\"}}}",
    .create = create,
    .destroy = free,
    .score = score,
};

PROGRS_EXPORT(&component)
